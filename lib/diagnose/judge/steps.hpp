#pragma once

#include <set>
#include <vector>

#include "judge/diagnosis.hpp"
#include "judge/search.hpp"

// The steps of a diagnosis. Those that rest on measurements only put their evidence to the search, as parts and
// observations, and its answer into conclusions and questions.
namespace rdma_probe::judge {

// What they read, and the diagnosis so far.
struct Draft {
  const Fabric& fabric;
  const RunRecord& evidence;
  const Flows& flows;
  Diagnosis diagnosis;
  std::vector<Conclusion> doubts;      // they stand unless a part is named that accounts for them
  std::set<std::uint32_t> slow_links;  // that have not reached their rate, whatever the cause
  bool has_lossy_path = false;

  Conclusion& add(Conclusion conclusion) { return diagnosis.conclusions.emplace_back(std::move(conclusion)); }
  // Adds a fault, and lets it account for whatever else crosses that part.
  Conclusion& name(Conclusion fault);
  bool good(PortId port) const { return diagnosis.statuses[port] == NicStatus::good; }
  bool is_accounted_for(PortId port) const {
    return diagnosis.accounted_for[port] || diagnosis.statuses[port] == NicStatus::bad;
  }
  // Each half of each NIC may be unlucky, at any of about ten looks.
  Search search() const { return {evidence.policy, 20.0 * static_cast<double>(fabric.ports.size())}; }
};

// Absent nodes, ports that are down or have no address, NICs that a node lacks, and NICs without a counterpart.
void review_inventories(Draft& draft);
// Bonds that have lost a member.
void review_bonds(Draft& draft);
// GPUs that have lost PCIe lanes.
void review_gpu_links(Draft& draft);
// Nodes that cannot lend their GPUs' memory to a NIC, although the nodes like them can.
void review_gpudirect(Draft& draft);
// NICs whose rate, MTU or PCIe link differs from their counterparts', and nodes with fewer NICs than `rails`.
void review_nics(Draft& draft);
// NICs that have gone down or counted errors far more often than their siblings, and loss where there should be none.
void review_counts(Draft& draft);
// Measurements that could not be made.
void review_mishaps(Draft& draft);

// Flows that do worse than others between the same NICs.
void explain_paths(Draft& draft);
// Failed checks, but for those that are expected.
void explain_reach(Draft& draft);
// Changed data and links that went down. No result can clear these, so they come before the results.
void explain_corruption(Draft& draft);
void explain_link_downs(Draft& draft);
// The poor flows of a series. Without `compared`, flows are held only against `bound`, which is a score.
void explain_series(Draft& draft, std::size_t series, const std::vector<Flow>& flows, bool compared, double bound);
// Stalls and dips.
void explain_dips(Draft& draft);
// A default run's GPU paths, and a run's GPU memory against its host memory.
void explain_gpu_paths(Draft& draft);
// The collectives of the mode nccl, but for those that a fault which is already named accounts for.
void explain_collectives(Draft& draft);

}  // namespace rdma_probe::judge
