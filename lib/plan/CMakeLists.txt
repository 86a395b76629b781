add_part(plan
  SOURCES campaign.cpp coverage.cpp fabric.cpp findings.cpp inquiry.cpp judge.cpp ledger.cpp link_cases.cpp
          matching.cpp norms.cpp odds.cpp rails.cpp reach.cpp reach_log.cpp reach_verdict.cpp remarks.cpp schedule.cpp
          selection.cpp series.cpp suspect_peers.cpp suspects.cpp switch_blame.cpp switch_tree.cpp whole_groups.cpp
          workload.cpp
  USES model node)
