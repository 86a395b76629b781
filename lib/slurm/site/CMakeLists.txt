add_part(site
  SOURCES batch_check.cpp check_step.cpp job_comment.cpp job_output.cpp job_size.cpp next_attempt.cpp probe_process.cpp
          requeue.cpp slurm_commands.cpp slurm_job.cpp submission.cpp suspects.cpp
  USES client nodeconf options report
  LINKS job)
