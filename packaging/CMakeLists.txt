add_subdirectory(man)

install_with_paths("${CMAKE_CURRENT_SOURCE_DIR}/rdma-probe.nhc" rdma-probe.nhc tools)
install_with_paths("${PROJECT_SOURCE_DIR}/etc/systemd/rdma-probe-patrol.service.in" rdma-probe-patrol.service tools)
install(FILES "${PROJECT_SOURCE_DIR}/etc/systemd/rdma-probe-patrol.timer"
        DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe" COMPONENT tools)
install(FILES "${PROJECT_SOURCE_DIR}/docs/report.schema.json" DESTINATION "${CMAKE_INSTALL_DATADIR}/rdma-probe"
        COMPONENT tools)
foreach(program rdma-probe slurm-nodeconf)
  install(FILES completion.bash RENAME ${program} DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions"
          COMPONENT tools)
endforeach()
# The manual keeps the checkout's layout, so that its links work.
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" DESTINATION "${CMAKE_INSTALL_DOCDIR}" COMPONENT tools)
install(FILES "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/CHANGELOG.md" DESTINATION "${CMAKE_INSTALL_DOCDIR}"
        COMPONENT tools)

# The plugin as one file, which packaging/portable ships for sites to compile without CMake.
get_target_property(plugin_sources spank_rdma_probe SOURCES)
set(plugin_text "#define RDMA_PROBE_VERSION \"${PROJECT_VERSION}\"\n")
foreach(source ${plugin_sources})
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}/spank")
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  string(APPEND plugin_text "#include \"${source}\"\n")
endforeach()
file(GENERATE OUTPUT plugin.cpp CONTENT "${plugin_text}")

include(deb.cmake)
