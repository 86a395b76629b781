add_part(nodeconf
  SOURCES check.cpp configured_node.cpp cpu_shape.cpp features.cpp fold.cpp gres.cpp gres_check.cpp lines.cpp
          running_config.cpp slurm_config.cpp
  USES node)
target_include_directories(nodeconf SYSTEM PRIVATE "${SLURM_INCLUDE_DIR}")
