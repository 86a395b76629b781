add_library(site_commands STATIC commands.cpp)
target_include_directories(site_commands PUBLIC ../..)
target_link_libraries(site_commands PUBLIC cli PRIVATE site)
