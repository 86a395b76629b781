#pragma once

#include "base/fields.hpp"
#include "patrol/slurm_nodes.hpp"
#include "report/metrics.hpp"

// What the last test of each node showed. It stands until the next, however long the node is busy or drained.
namespace rdma_probe::patrol {

struct NodeState {
  std::int64_t tested_at_s = 0;  // since 1970
  std::string fault_code;        // empty if it has no fault of its own
  std::string fault_part;
  bool affected = false;  // by a fault of something that it shares
  bool drain_refused = false;
  RDMA_PROBE_FIELDS(tested_at_s, fault_code, fault_part, affected, drain_refused)
};
using NodeStates = std::map<std::string, NodeState>;

// A node that is neither among `clean` nor touched by a finding keeps its state: the test said nothing of it.
void note_test(const RunRecord& report, const Nodes& clean, NodeStates& states);
// Of the nodes that have a state, or a drain of the patrol's.
void add_node_metrics(const NodeStates& states, const SlurmNodes& nodes, report::Metrics& metrics);

}  // namespace rdma_probe::patrol
