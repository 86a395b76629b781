add_part(plan
  SOURCES agenda.cpp first_pass.cpp gpu_paths.cpp conclude.cpp pattern.cpp probe.cpp reach_checks.cpp retests.cpp
          controls.cpp soak_plan.cpp sweeps.cpp workload.cpp
          patterns/full.cpp patterns/matrix.cpp patterns/pair.cpp patterns/scan.cpp
          collectives.cpp
  USES judge)
