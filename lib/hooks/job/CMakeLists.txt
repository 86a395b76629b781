add_part(job
  SOURCES fault_counters.cpp isolated.cpp job.cpp log.cpp root_files.cpp settings.cpp slurm_jobs.cpp state.cpp
          task_environment.cpp topology_cache.cpp trust.cpp watchdog.cpp
  USES base node nodeconf)
