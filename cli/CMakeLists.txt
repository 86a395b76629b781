add_part(commands
  SOURCES affinity.cpp check.cpp check_batch_job.cpp compare.cpp counters.cpp devices.cpp doctor.cpp export.cpp
          explain.cpp fabric.cpp history.cpp job_gpus.cpp judge.cpp machine_options.cpp match.cpp patrol.cpp report.cpp
          run.cpp watch.cpp
  USES command_line report
  LINKS agent coordinator doctor explain job patrol site transport watch PkgConfig::verbs)
add_program(rdma-probe bin SOURCES main.cpp USES commands)
