add_part(job
  SOURCES fault_counters.cpp isolated.cpp job.cpp job_note.cpp log.cpp root_files.cpp settings.cpp slurm_jobs.cpp
          state.cpp task_environment.cpp test_requests.cpp topology_cache.cpp trust.cpp watchdog.cpp
  USES base node nodeconf)
