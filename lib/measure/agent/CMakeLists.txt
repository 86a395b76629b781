add_part(agent
  SOURCES agent.cpp core_pool.cpp link_watch.cpp local_node.cpp port_watch.cpp suspension_watch.cpp step_gpus.cpp task.cpp
  USES bench command_line protocol
  LINKS collective host_settings job PkgConfig::hwloc)
