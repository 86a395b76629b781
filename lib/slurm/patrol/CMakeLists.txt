add_part(patrol
  SOURCES allocation.cpp drains.cpp fence.cpp job_owner.cpp patrol.cpp peers.cpp slurm_nodes.cpp waiting.cpp
          waiting_jobs.cpp
  USES job site)
