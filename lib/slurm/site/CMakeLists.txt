add_part(site
  SOURCES batch_check.cpp drains.cpp job_size.cpp patrol.cpp probe_process.cpp requeue.cpp
          slurm_commands.cpp slurm_nodes.cpp
  USES client options report)
