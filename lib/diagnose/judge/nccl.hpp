#pragma once

#include "fabric/fabric.hpp"

// What the judge makes of the job's own NCCL.
namespace rdma_probe::judge {

// What follows from the nodes' settings, bootstrap calls and logs. They are plain rules, as for any inventory.
void review_nccl_setup(const fabric::Fabric& fabric, std::vector<Conclusion>& conclusions);

// Per node. Equal for nodes whose ranks have the same GPUs of the same model, which should then do alike.
std::vector<std::uint32_t> gpu_layouts(const RunRecord& run);

// One communicator's operations as an observation: the nodes that it crossed, and how well it did at its worst.
struct CollectiveResult {
  std::uint32_t collective = 0;  // the worst of them
  std::vector<std::uint32_t> nodes;
  std::optional<double> baseline_gbytes_per_s;
  Yardstick yardstick = Yardstick::peers;
  double share = 1;        // of the baseline; 0 for a failure, and 1 where there is no baseline
  bool poor = false;       // below the limit
  bool doubtful = false;   // poor, or far enough below the scan that one node could be holding it back
  bool starved = false;    // it was slow, but its nodes have fewer cores than ranks
  bool abandoned = false;  // one of its nodes could not go on, so it says nothing
};

// The communicators of one scope and rail, in order of time.
struct CollectiveFamily {
  CollectiveScope scope = CollectiveScope::job;
  std::optional<std::uint32_t> gpu;
  std::vector<CollectiveResult> results;
};

// Those in nodes first, then the rails, then the job.
std::vector<CollectiveFamily> observe_collectives(const fabric::Fabric& fabric);
// Which nodes can take part in a collective: their ranks run, and no fault has been found in them. None can after a
// fault in what they all share.
std::vector<bool> nodes_fit_for_collectives(const fabric::Fabric& fabric, const std::vector<Conclusion>& conclusions);
// Which nodes took part in a good communicator of the whole job.
std::vector<bool> nodes_proved_by_collectives(const fabric::Fabric& fabric,
                                              const std::vector<CollectiveFamily>& families);

}  // namespace rdma_probe::judge
