add_part(coordinator
  SOURCES agent_stream.cpp closing_lines.cpp conclusion.cpp coordinator.cpp dispatcher.cpp ending.cpp fleet.cpp fleet_liveness.cpp
          foreign_traffic.cpp merge_ends.cpp nic_places.cpp output_writer.cpp plugin_launcher.cpp progress.cpp
          schedule.cpp soak_runner.cpp socket_server.cpp srun_launcher.cpp stream_launchers.cpp
          bootstrap_check.cpp collective_runner.cpp
  USES cabling options plan protocol report timeline
  LINKS client nodeconf site)
