#pragma once

#include <vector>

#include "judge/diagnosis.hpp"

// The steps of a diagnosis, in order.
namespace rdma_probe::judge {

// What they read, and the diagnosis so far.
struct Draft {
  const Fabric& fabric;
  const RunRecord& evidence;
  const Flows& flows;
  Diagnosis diagnosis;
  // Per link: an earlier step has blamed it. Later steps pass over it, and over NICs that are no longer good.
  std::vector<bool> blamed_links;
  std::vector<bool> unused;            // per port: it reaches nothing, and is taken to be on a network of its own
  std::vector<bool> doubtful_rails;    // it has a bad path, or a flow that is still suspected of one
  std::vector<bool> crosses_bad_path;  // per port

  Conclusion& add(Conclusion conclusion) { return diagnosis.conclusions.emplace_back(std::move(conclusion)); }
  bool good(PortId port) const { return diagnosis.statuses[port] == NicStatus::good; }
};

// Absent nodes, ports that are down or have no address, NICs that a node lacks, and NICs without a counterpart.
void review_inventories(Draft& draft);
// Bonds that have lost a member.
void review_bonds(Draft& draft);
// GPUs that have lost PCIe lanes.
void review_gpu_links(Draft& draft);
// Nodes that cannot lend their GPUs' memory to a NIC, although the nodes like them can.
void review_gpudirect(Draft& draft);
// A default run's GPU paths: one that loses data is a fault, and a slow one a warning.
void review_gpu_paths(Draft& draft);
// Flows that do worse than others between the same NICs, and the NICs that they have in common.
void review_paths(Draft& draft);
// On a rail with a bad path, a poor result counts only if its flows are known to be good.
void excuse_unproved_flows(const Draft& draft, std::vector<Flow>& flows);
// What only a sweep has met: good NICs that do not reach each other, and routers that make TCP use smaller packets.
void review_distant_links(Draft& draft);
// Leaves out the failed checks that are expected, and has the rest explained.
void explain_reach(Draft& draft);
// Changed data, and measurements that could not be made.
void review_mishaps(Draft& draft);
// Links that went down during the run. No result can clear them, so this comes before the results are explained.
void review_link_downs(Draft& draft);
// Stalls and dips, and the part that the flows have in common. No later result clears them either.
void review_dips(Draft& draft);
// NICs that have gone down or counted errors far more often than their siblings, and loss where there should be none.
void review_counts(Draft& draft);
// The model: which NICs, rails and links account for the poor flows of a series. Without `compared`, flows are held
// only against `bound`, which is a score.
void explain(Draft& draft, std::size_t series, const std::vector<Flow>& flows, bool compared, double bound);
// Replaces conclusions with one about the switch, node or fabric that accounts for them all.
void name_larger_parts(Draft& draft);
// NICs whose rate, MTU or PCIe link differs from their counterparts', and nodes with fewer NICs than `rails`.
void review_nics(Draft& draft);

}  // namespace rdma_probe::judge
