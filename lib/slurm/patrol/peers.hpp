#pragma once

#include "model/run_record.hpp"
#include "patrol/slurm_nodes.hpp"

// One partition may span separate fabrics, and Slurm need not know it.
namespace rdma_probe::patrol {

// With two good peers for each suspect, a NIC that it lacks or has down shows against theirs.
inline constexpr std::size_t peers_per_suspect = 2;

// The `count` candidates whose names are nearest to the subjects', which are the likeliest to share their fabric.
Nodes nearest_peers(Nodes candidates, const Nodes& subjects, std::size_t count);

// Those of the suspects that are good, with as many good NICs as two good peers have. A NIC that reaches nothing may be
// no finding, where it seems to be on a network of its own.
Nodes proved_by_peers(Nodes suspects, const Nodes& good, const RunRecord& report);

// Whether the finding is of NICs that reached nobody, with nothing to show that the scan had a peer on their fabric.
bool may_be_on_another_fabric(const Finding& finding, const RunRecord& report);

}  // namespace rdma_probe::patrol
