#pragma once

#include "model/run_record.hpp"

// What follows from a run's findings and results for each NIC and node.
namespace rdma_probe::report {

// Gives each NIC its blame.
void blame_nics(RunRecord& report);
// Marks as bad the nodes that keep a job clear of the faults: those of faulty NICs, faulty nodes, those under a faulty
// switch or behind a faulty path, and one end of a faulty link, or both where either may be at fault. False, with none
// marked, where no choice of nodes would do.
bool mark_nodes_to_avoid(RunRecord& report);
// Gives each NIC its best figures, and their share of similar NICs'. It needs the blame.
void summarize_nics(RunRecord& report);

// The bad nodes, as a host list.
std::string exclude_list(const RunRecord& report);
// "--exclude=gpu[03,17]", as Slurm writes it: quoted only for more than brackets. Empty if there are none.
std::string exclude_option(const RunRecord& report);
// The NIC that a finding names, both ends of its link, or all the NICs of its node.
std::vector<NicRef> nics_named_by(const NamedNics& named, const Finding& finding);
// The indexes of the nodes in a finding's host list.
std::vector<std::uint32_t> nodes_crossing(const NamedNics& named, const Finding& finding);

}  // namespace rdma_probe::report
