add_part(judge
  SOURCES baselines.cpp cables.cpp counts.cpp dips.cpp events.cpp flows.cpp gpu_paths.cpp grades.cpp hardware.cpp
          inventories.cpp judge.cpp leaves.cpp mishaps.cpp noise.cpp parts.cpp path_parts.cpp paths.cpp reach.cpp
          search.cpp series.cpp sweeps.cpp differences.cpp collective_results.cpp collectives.cpp nccl_setup.cpp
  USES fabric)
