add_library(node_commands STATIC commands.cpp)
target_include_directories(node_commands PUBLIC ../..)
target_link_libraries(node_commands PUBLIC cli)
