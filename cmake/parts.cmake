add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections
                    $<$<BOOL:${RDMA_PROBE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed LINKER:--gc-sections)

# A static library made of the calling folder. Its headers are "<folder>/<file>.hpp", and only targets that list it
# under USES can include them: that is what keeps includes pointing one way.
function(add_part name)
  cmake_parse_arguments(part "" "" "SOURCES;USES;LINKS" ${ARGN})
  get_filename_component(folder "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  set(view "${CMAKE_CURRENT_BINARY_DIR}/include")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${view}/${folder}" SYMBOLIC)
  if(NOT part_SOURCES)
    add_library(${name} INTERFACE)
    target_include_directories(${name} INTERFACE "${view}")
    set_target_properties(${name} PROPERTIES PART_VIEW "${view}")
    return()
  endif()
  add_library(${name} STATIC ${part_SOURCES})
  target_include_directories(${name} PUBLIC "${view}")
  set_target_properties(${name} PROPERTIES PART_VIEW "${view}")
  target_link_libraries(${name} PUBLIC ${part_USES} PRIVATE ${part_LINKS})
endfunction()

# An installed program. The build tree has the same bin/ and sbin/ as an installation.
function(add_program name folder)
  cmake_parse_arguments(program "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${program_SOURCES})
  target_link_libraries(${name} PRIVATE ${program_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  string(TOUPPER "${folder}" kind)
  install(TARGETS ${name} DESTINATION "${CMAKE_INSTALL_${kind}DIR}" COMPONENT tools)
endfunction()

# Installs `source` as share/rdma-probe/<name>, with @bindir@, @sbindir@ and @libdir@ filled in. Slurm and NHC need
# absolute paths, and `cmake --install --prefix` gives the prefix only at install time.
function(install_with_paths source name component)
  set(made "${CMAKE_CURRENT_BINARY_DIR}/filled/${name}")
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
    get_filename_component(bindir \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    get_filename_component(libdir \"${CMAKE_INSTALL_LIBDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    get_filename_component(sbindir \"${CMAKE_INSTALL_SBINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
    configure_file(\"${source}\" \"${made}\" @ONLY)" COMPONENT ${component})
  install(FILES "${made}" DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe" COMPONENT ${component})
endfunction()
