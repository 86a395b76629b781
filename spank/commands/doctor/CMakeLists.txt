add_library(doctor_commands STATIC commands.cpp)
target_include_directories(doctor_commands PUBLIC ../..)
target_link_libraries(doctor_commands PUBLIC cli)
