add_library(report_commands STATIC commands.cpp export_command.cpp judge_command.cpp)
target_include_directories(report_commands PUBLIC ../..)
target_link_libraries(report_commands PUBLIC cli report PRIVATE options)
