add_library(fabric_commands STATIC commands.cpp document.cpp)
target_include_directories(fabric_commands PUBLIC ../..)
target_link_libraries(fabric_commands PUBLIC cli PRIVATE cabling)
