#include "site/slurm_nodes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::site {

SlurmNodes list_slurm_nodes(const std::optional<std::string>& partitions) {
  std::vector<std::string> argv{"sinfo", "--noheader", "--Node", "--format=%N|%R|%T|%c %G|%E"};
  argv.push_back(partitions ? "--partition=" + *partitions : "--all");
  std::vector<std::vector<std::string>> rows;
  std::map<std::string, std::size_t> sizes;
  for (const std::string& line : split(slurm::ask(argv), "\n")) {
    // A reason may have several lines.
    if (std::count(line.begin(), line.end(), '|') >= 4) ++sizes[rows.emplace_back(slurm::columns_of(line, 5))[1]];
  }
  if (rows.empty() && partitions)
    throw UsageError("Slurm has no nodes in the partition '{}'; sinfo lists the partitions", *partitions);
  SlurmNodes nodes;
  for (const std::vector<std::string>& row : rows) {
    // What follows a bracket in GRES is about sockets.
    SlurmNode& node =
        nodes.try_emplace(row[0], SlurmNode{row[2], row[4], row[1], row[3].substr(0, row[3].find('('))}).first->second;
    if (sizes[row[1]] > sizes[node.partition]) node.partition = row[1];
  }
  return nodes;
}

void drain_node(const std::string& node, const std::string& reason) {
  slurm::ask({"scontrol", "update", "NodeName=" + node, "State=DRAIN", "Reason=" + reason});
}

// Unlike RESUME, this would leave a node that has gone down meanwhile as it is.
void undrain_node(const std::string& node) { slurm::ask({"scontrol", "update", "NodeName=" + node, "State=UNDRAIN"}); }

}  // namespace rdma_probe::site
