add_part(site
  SOURCES batch_check.cpp check_step.cpp drains.cpp job_output.cpp job_size.cpp next_attempt.cpp
          patrol.cpp probe_process.cpp requeue.cpp slurm_commands.cpp slurm_job.cpp slurm_nodes.cpp submission.cpp
  USES client nodeconf options report)
