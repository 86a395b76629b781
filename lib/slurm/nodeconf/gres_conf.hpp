#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nodeconf/check.hpp"

namespace rdma_probe::nodeconf {

// Some of one resource: a line of gres.conf, or what slurmd makes of it.
struct GresRecord {
  std::string place;
  std::string name;  // in lower case
  std::string name_as_written;
  std::optional<std::string> type;
  std::uint64_t count = 1;
  std::vector<std::string> files;
  bool one_device = false;            // all the files belong to it, as with MultipleFiles
  std::optional<SlurmSetting> cores;  // Cores=, or its older name CPUs=
  std::optional<std::string> links;   // absent where Slurm would pass over it
  bool count_only = false;            // Flags=CountOnly
  bool detected = false;              // the cores and links are what autodetection would find

  // The devices that no other record may list.
  std::vector<std::string> own_files() const { return one_device ? std::vector<std::string>() : files; }
};
using GresRecords = std::vector<GresRecord>;

inline std::uint64_t count_of(const GresRecords& records) {
  std::uint64_t count = 0;
  for (const GresRecord& record : records) count += record.count;
  return count;
}

// What gres.conf says about one node.
struct NodeGresConf {
  GresRecords records;  // in slurmd's order: the lines for every node, then the node's own
  std::string autodetect = "off";
};

// Adds a fault for whatever slurmd exits on while it reads the file. Throws UsageError for a value that is unreadable.
NodeGresConf read_node_gres(const CheckedNode& node, const std::string& node_name, const SlurmConfig& gres_conf,
                            ConfigCheck& check);
// The records of one resource, with a fault where slurmd would refuse them together.
GresRecords records_named(const NodeGresConf& conf, const std::string& name, ConfigCheck& check);
// mps and shard are shares of a GPU, so their counts are not numbers of files.
inline bool is_gpu_share(const std::string& name) { return name == "mps" || name == "shard"; }

}  // namespace rdma_probe::nodeconf
