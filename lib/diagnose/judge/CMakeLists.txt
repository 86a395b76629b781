add_part(judge
  SOURCES baselines.cpp counts.cpp dips.cpp explain.cpp flows.cpp gpu_paths.cpp hardware.cpp hops.cpp inventories.cpp
          judge.cpp larger_parts.cpp mishaps.cpp noise.cpp outages.cpp paths.cpp reach.cpp sweeps.cpp
          collective_results.cpp collectives.cpp nccl_setup.cpp
  USES fabric)
