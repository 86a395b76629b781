add_part(explain
  SOURCES causes.cpp job_log.cpp key_search.cpp log_file.cpp messages.cpp network_causes.cpp past_job.cpp patterns.cpp
          places.cpp rank_causes.cpp screen.cpp
  USES base model
  LINKS node site)
