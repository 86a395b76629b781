add_part(run
  SOURCES agent.cpp coordinator.cpp core_pool.cpp fleet.cpp local_node.cpp merge_ends.cpp options.cpp
          progress.cpp round_runner.cpp schedule.cpp settings.cpp step_launchers.cpp stream_launchers.cpp switchboard.cpp
          task.cpp wire.cpp
  USES bench cli plan report
  LINKS job nodeconf PkgConfig::hwloc)
