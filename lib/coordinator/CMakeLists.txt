add_part(coordinator
  SOURCES coordinator.cpp fleet.cpp merge_ends.cpp progress.cpp round_runner.cpp schedule.cpp step_launchers.cpp
          stream_launchers.cpp switchboard.cpp
  USES options protocol report
  LINKS nodeconf)
