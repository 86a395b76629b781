add_library(doctor_commands STATIC commands.cpp device_checks.cpp hook_checks.cpp partition_checks.cpp paths.cpp
                                   plugin_checks.cpp plugstack.cpp repeated_keys.cpp slurm_site.cpp
                                   time_limit_checks.cpp)
target_include_directories(doctor_commands PUBLIC ../..)
target_link_libraries(doctor_commands PUBLIC cli PRIVATE node nodeconf options tcpx PkgConfig::verbs)
target_compile_definitions(doctor_commands PRIVATE INSTALLED_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")
