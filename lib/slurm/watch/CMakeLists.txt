add_part(watch
  SOURCES movement.cpp ranking.cpp running_job.cpp sampler.cpp screen.cpp step.cpp
          tcp_losses.cpp tcp_sockets.cpp
  USES client judge node report
  LINKS coordinator)
