#include "patrol/slurm_nodes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr const char* node_format =
    "--Format=NodeList:|,PartitionName:|,Available:|,OverSubscribe:|,Size:|,Time:|,CPUs:|,Gres:|,StateComplete:|,"
    "Reason:|";
constexpr std::size_t node_column_count = 10;

// What stands in brackets is about sockets.
std::string without_brackets(std::string gres) {
  for (std::size_t open = gres.find('('); open != std::string::npos; open = gres.find('('))
    gres.erase(open, std::min(gres.find(')', open), gres.size()) - open + 1);
  return gres;
}

Partition partition_in(const slurm::Row& row) {
  const std::string& sharing = row[3];
  const std::vector<std::string> job_nodes = split(row[4], "-");  // "4", "1-64" or "1-infinite"
  Partition partition{row[1], row[2] == "up", sharing.starts_with("FORCE") && sharing != "FORCE:1"};
  // Only a limit of under an hour has this form, and only such a limit can be too short.
  if (const std::vector<std::string> time = split(row[5], ":"); time.size() == 2)
    partition.longest_job = std::chrono::minutes(parse_number<int>(time[0]).value_or(1));
  if (job_nodes.empty()) return partition;
  partition.least_job_nodes = parse_number<std::size_t>(job_nodes.front()).value_or(1);
  partition.most_job_nodes = parse_number<std::size_t>(job_nodes.back()).value_or(SIZE_MAX);
  return partition;
}

std::set<std::string> state_of(std::string_view text) {
  std::set<std::string> state;
  for (std::string& word : split(to_lower(text), "+")) {
    if (word != "cloud" && !word.starts_with("dynamic")) state.insert(std::move(word));
  }
  return state;
}

std::vector<slurm::Row> node_rows(const std::optional<std::string>& partitions) {
  const std::string listing = slurm::ask({"sinfo", "--noheader", "--Node", "--noconvert", node_format,
                                          partitions ? "--partition=" + *partitions : "--all"});
  std::vector<slurm::Row> rows;
  for (const std::string& line : split(listing, "\n")) {
    if (static_cast<std::size_t>(std::count(line.begin(), line.end(), '|')) + 1 >= node_column_count) {
      rows.push_back(slurm::columns_of(line, node_column_count));
    } else if (!rows.empty()) {
      rows.back().back() += "\n" + line;  // a reason may have several lines
    }
  }
  for (slurm::Row& row : rows) {
    if (row.back().ends_with('|')) row.back().pop_back();
  }
  return rows;
}

}  // namespace

std::string NodeKind::gpus() const {
  std::vector<std::string> entries;
  for (const std::string& entry : split(gres, ",")) {
    std::vector<std::string> parts = split(entry, ":");  // "gpu", "gpu:8" or "gpu:h100:8"
    std::erase(parts, "no_consume");
    if (!parts.empty() && parts.front() == "gpu") entries.push_back(join(parts, ":"));
  }
  return join(entries, ",");
}

bool SlurmNode::is(std::string_view whole_state) const { return state == state_of(whole_state); }

SlurmNodes list_slurm_nodes(const std::optional<std::string>& partitions) {
  const std::vector<slurm::Row> rows = node_rows(partitions);
  if (rows.empty() && partitions)
    throw UsageError("Slurm has no nodes in the partition '{}'; sinfo lists the partitions", *partitions);
  std::map<std::string, std::size_t> sizes;
  for (const slurm::Row& row : rows) ++sizes[row[1]];
  const auto rank = [&](const Partition& partition) { return std::pair(partition.is_up, sizes[partition.name]); };
  SlurmNodes nodes;
  for (const slurm::Row& row : rows) {
    const NodeKind kind{partition_in(row), row[6], without_brackets(row[7])};
    SlurmNode& node = nodes.try_emplace(row[0], SlurmNode{state_of(row[8]), std::nullopt, kind}).first->second;
    // Without accounting, Slurm 24.11 goes on showing the reason of a node that has been resumed.
    if (node.state.contains("drain") || node.state.contains("down") || node.state.contains("fail"))
      node.reason = row[9];
    if (rank(kind.partition) > rank(node.kind.partition)) node.kind = kind;
  }
  return nodes;
}

// scontrol takes one pair of quotes off a reason, which may have its own.
void drain_node(const std::string& node, const std::string& reason) {
  slurm::ask({"scontrol", "update", "NodeName=" + node, "State=DRAIN", fmt::format("Reason=\"{}\"", reason)});
}

// Unlike RESUME, this would leave a node that has gone down meanwhile as it is.
void undrain_nodes(const Nodes& nodes) {
  slurm::ask({"scontrol", "update", "NodeName=" + fold_hostlist(nodes), "State=UNDRAIN"});
}

}  // namespace rdma_probe::patrol
