add_part(patrol
  SOURCES allocation.cpp drains.cpp fence.cpp node_states.cpp patrol.cpp peers.cpp requests.cpp
          slurm_nodes.cpp waiting.cpp waiting_jobs.cpp
  USES job site)
