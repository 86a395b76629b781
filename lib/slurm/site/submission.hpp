#pragma once

#include <map>
#include <optional>
#include <string>

namespace rdma_probe::site {

// Those of protocol::sbatch_options_of_interest that were given, as sbatch has understood them.
using SbatchOptions = std::map<std::string, std::string>;

// Throws UsageError if the script would not get what it asked for once the spares are gone. Where Slurm cannot take
// nodes from a running job, it gives the value of --nodes that leaves the spares out from the start.
std::optional<std::string> review_spares(std::size_t spares, const SbatchOptions& given);

}  // namespace rdma_probe::site
