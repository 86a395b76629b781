#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::nodeconf {

// The line of the node with this NodeName or NodeHostname, after the defaults that hold for it, with its own NodeName.
std::optional<SlurmLine> find_node_line(const SlurmConfig& slurm_conf, const std::string& name);
// The names in a line's list, such as NodeName=gpu[01-04] or File=/dev/nvidia[0-3]. Throws UsageError with the place.
std::vector<std::string> listed_names(const SlurmLine& line, std::string_view key);
// A whole number; a K multiplies it by 1024. Throws UsageError with the place.
std::optional<std::uint64_t> number_setting(const SlurmLine& line, std::string_view key);

// SelectType, or its default. A file without the cluster's own settings is taken to be for select/cons_tres.
std::string select_type(const SlurmConfig& slurm_conf, SlurmVersion version);
// Whether it has the cluster's own settings, and is not just a part that another file includes.
bool is_whole_config(const SlurmConfig& slurm_conf);

// With what Slurm fills in for the settings that a line leaves out.
struct ConfiguredCpus {
  std::uint64_t cpus = 1;
  std::uint64_t sockets = 1;
  std::uint64_t cores_per_socket = 1;
  std::uint64_t threads_per_core = 1;
  bool cpus_were_reset = false;  // CPUs fitted none of the products

  std::uint64_t product() const { return sockets * cores_per_socket * threads_per_core; }
};
ConfiguredCpus configured_cpus(const SlurmLine& line);

}  // namespace rdma_probe::nodeconf
