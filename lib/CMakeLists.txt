foreach(part base model node
             measure/transport measure/bench measure/host_settings measure/rank measure/collective measure/agent
             diagnose/fabric diagnose/cabling diagnose/judge diagnose/plan diagnose/timeline
             run/options run/protocol run/coordinator
             report
             slurm/client slurm/site slurm/patrol slurm/watch slurm/nodeconf slurm/doctor slurm/explain
             hooks/job hooks/tcpx)
  add_subdirectory(${part})
endforeach()
