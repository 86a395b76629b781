add_part(watch
  SOURCES movement.cpp node_lines.cpp ranking.cpp running_job.cpp sampler.cpp screen.cpp step.cpp
          tcp_losses.cpp tcp_sockets.cpp
  USES node report site)
