add_part(doctor
  SOURCES device_checks.cpp hook_checks.cpp partition_checks.cpp paths.cpp plugin_checks.cpp plugstack.cpp
          repeated_keys.cpp slurm_site.cpp time_limit_checks.cpp
  USES node nodeconf options tcpx
  LINKS PkgConfig::verbs)
target_compile_definitions(doctor PRIVATE INSTALLED_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")
