add_part(watch
  SOURCES checks.cpp hang.cpp headroom.cpp job_nics.cpp movement.cpp nccl_inquiry.cpp nccl_port.cpp nccl_status.cpp
          node_service.cpp orders.cpp peak_meter.cpp ranking.cpp reach.cpp running_job.cpp sampler.cpp screen.cpp step.cpp
          tcp_losses.cpp tcp_sockets.cpp
  USES client judge node report
  LINKS agent coordinator)
