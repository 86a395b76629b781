find_package(Catch2)
if(NOT Catch2_FOUND)
  message(STATUS "Catch2 was not found, so the tests are not built")
  return()
endif()

add_library(test_support STATIC unit/support/main.cpp unit/support/scratch.cpp)
target_include_directories(test_support PUBLIC unit)
target_link_libraries(test_support PUBLIC base Catch2::Catch2)
target_compile_definitions(test_support PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# One Catch2 program, <name>_test, from the calling folder.
function(add_unit_test name)
  cmake_parse_arguments(test "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${test_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support ${test_USES})
  # Optimising test cases costs far more to compile than it saves to run.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME unit.${name} COMMAND ${name}_test)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 300)
endfunction()
target_compile_options(test_support PRIVATE -O0)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt standins/*/CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder "${list}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
