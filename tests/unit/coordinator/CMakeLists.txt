# It has its own copy of process.cpp, built as for a glibc before 2.34, which no supported test system has.
set(process_source "${PROJECT_SOURCE_DIR}/lib/base/process.cpp")
set_source_files_properties("${process_source}" PROPERTIES COMPILE_DEFINITIONS RDMA_PROBE_WITHOUT_CLOSEFROM)
add_unit_test(coordinator
  SOURCES agent_stream_test.cpp closing_lines_test.cpp fleet_test.cpp foreign_traffic_test.cpp gate_test.cpp process_test.cpp
          schedule_test.cpp "${process_source}"
  USES coordinator)
target_link_options(coordinator_test PRIVATE LINKER:--allow-multiple-definition)
