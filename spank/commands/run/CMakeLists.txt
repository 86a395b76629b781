add_library(run_commands STATIC commands.cpp)
target_include_directories(run_commands PUBLIC ../..)
target_link_libraries(run_commands PUBLIC cli PRIVATE agent coordinator report site)
