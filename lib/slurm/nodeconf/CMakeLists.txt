add_part(nodeconf
  SOURCES check.cpp configured_node.cpp cpu_shape.cpp device_files.cpp features.cpp fold.cpp gpu_detection.cpp
          gres.cpp gres_check.cpp gres_conf.cpp gres_request.cpp gres_topology.cpp lines.cpp node_syntax.cpp
          running_config.cpp slurm_config.cpp slurm_version.cpp
  USES client node)
target_include_directories(nodeconf SYSTEM PRIVATE "${SLURM_INCLUDE_DIR}")
