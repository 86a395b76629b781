add_part(site
  SOURCES batch_check.cpp job_size.cpp node_standing.cpp probe_process.cpp requeue.cpp slurm_commands.cpp
  USES client options report)
