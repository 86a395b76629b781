find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(STATUS "Catch2 was not found, so the tests are not built")
  return()
endif()

add_library(test_support STATIC unit/support/main.cpp unit/support/scratch.cpp)
target_include_directories(test_support PUBLIC unit)
target_link_libraries(test_support PUBLIC base Catch2::Catch2)
target_compile_definitions(test_support PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_custom_target(unit_tests)

# One Catch2 program, <name>_test, from the calling folder.
function(add_unit_test name)
  cmake_parse_arguments(test "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${test_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support ${test_USES})
  # Optimising test cases costs far more to compile than it saves to run.
  target_compile_options(${name}_test PRIVATE -O0)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME unit.${name} COMMAND ${name}_test)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 300)
endfunction()
target_compile_options(test_support PRIVATE -O0)

# A pytest suite: the tests in `FOLDERS` of tests/ that match `markers`. `WORKERS` of them run at once, each in its own
# lab if it needs one.
function(add_pytest label markers)
  cmake_parse_arguments(suite "" "WORKERS" "FOLDERS;ONLY_FOR" ${ARGN})
  add_test(NAME ${label} CONFIGURATIONS ${suite_ONLY_FOR} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests"
           COMMAND /usr/bin/python3 -B -m pytest -q --durations=5 -n ${suite_WORKERS} -m "${markers}" ${suite_FOLDERS})
  set_tests_properties(${label} PROPERTIES LABELS ${label} TIMEOUT 2400
                                           ENVIRONMENT "RDMA_PROBE_BUILD=${PROJECT_BINARY_DIR}")
endfunction()
add_pytest(cli "not slow" FOLDERS cli WORKERS 2)
foreach(folder efa gpu machines)
  add_pytest(${folder} "not slow and not guests" FOLDERS ${folder} WORKERS 0)
endforeach()
add_pytest(namespaces "not slow and not guests and not verdicts" FOLDERS cluster WORKERS 4)
add_pytest(verdicts "not slow and not guests and verdicts" FOLDERS cluster WORKERS 0)
add_pytest(guests "not slow and guests" FOLDERS cluster gpu WORKERS 0)
add_pytest(slow "slow" FOLDERS cli cluster efa gpu machines WORKERS 0 ONLY_FOR slow)
# The tests of verdicts judge speeds, so no other cluster runs beside theirs. They mostly wait, which leaves a core to
# the other suites. Emulated guests need both cores.
set_tests_properties(verdicts PROPERTIES RESOURCE_LOCK cluster COST 2000)
set_tests_properties(namespaces PROPERTIES RESOURCE_LOCK cluster COST 1000)
set_tests_properties(guests slow PROPERTIES RUN_SERIAL ON COST -1)
set_tests_properties(slow PROPERTIES TIMEOUT 86400)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt standins/*/CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder "${list}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()

# Everything but the unit tests, for a build that only runs the pytest suites.
add_custom_target(cluster_programs)
function(add_cluster_programs folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "EXECUTABLE|MODULE|SHARED" AND NOT target MATCHES "_test$")
      add_dependencies(cluster_programs ${target})
    endif()
  endforeach()
  foreach(child ${children})
    add_cluster_programs("${child}")
  endforeach()
endfunction()
add_cluster_programs("${PROJECT_SOURCE_DIR}")
