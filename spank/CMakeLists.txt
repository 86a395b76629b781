add_subdirectory(plugin)
foreach(group run node fabric report site watch doctor)
  add_subdirectory(commands/${group})
endforeach()
add_program(rdma-probe bin SOURCES main.cpp
            USES cli report run_commands node_commands fabric_commands report_commands site_commands watch_commands
                 doctor_commands)
