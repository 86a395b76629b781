add_library(watch_commands STATIC commands.cpp)
target_include_directories(watch_commands PUBLIC ../..)
target_link_libraries(watch_commands PUBLIC cli PRIVATE options watch)
