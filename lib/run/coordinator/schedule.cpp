#include "coordinator/schedule.hpp"

#include <algorithm>

namespace rdma_probe::coordinator {

Schedule::Schedule(std::vector<Need> needs, std::vector<std::uint32_t> cores,
                   std::optional<std::uint32_t> max_concurrent)
    : needs_(std::move(needs)), nodes_(cores.size()), free_slots_(max_concurrent.value_or(needs_.size())) {
  for (std::size_t node = 0; node < cores.size(); ++node) nodes_[node].cores = cores[node];
  for (std::size_t index = 0; index < needs_.size(); ++index) candidates_.push(index);
}

std::uint32_t Schedule::parts_needed(const Need& need, std::uint32_t node) {
  return (need.client.node == node ? need.client_parts : 0) + (need.server.node == node ? need.server_parts : 0);
}

// The agent spreads its threads over all the cores.
bool Schedule::has_idle_core(std::uint32_t node) const { return nodes_[node].busy_nics.size() < nodes_[node].cores; }

bool Schedule::has_room(const Need& need, NicRef end) const {
  const Node& node = nodes_[end.node];
  if (need.at_once || need.whole_nodes) return need.at_once || node.busy_nics.empty();
  const bool nic_idle = std::find(node.busy_nics.begin(), node.busy_nics.end(), end.nic) == node.busy_nics.end();
  const std::uint32_t parts = parts_needed(need, end.node);
  return nic_idle && (parts == 0 || node.busy_parts == 0 || node.busy_parts + parts <= node.cores * whole_core);
}

// A measurement that cannot start waits on the node in its way, so that a finish looks only at that node's list.
std::optional<std::size_t> Schedule::start_next() {
  while (free_slots_ > 0 && !candidates_.empty()) {
    const std::size_t index = candidates_.top();
    candidates_.pop();
    const Need& need = needs_[index];
    const bool client_ready = has_room(need, need.client);
    if (!client_ready || !has_room(need, need.server)) {
      nodes_[client_ready ? need.server.node : need.client.node].waiting.push_back(index);
      continue;
    }
    for (const NicRef end : {need.client, need.server}) nodes_[end.node].busy_nics.push_back(end.nic);
    nodes_[need.client.node].busy_parts += need.client_parts;
    nodes_[need.server.node].busy_parts += need.server_parts;
    --free_slots_;
    return index;
  }
  return std::nullopt;
}

void Schedule::finish(std::size_t index) {
  const Need& need = needs_[index];
  nodes_[need.client.node].busy_parts -= need.client_parts;
  nodes_[need.server.node].busy_parts -= need.server_parts;
  ++free_slots_;
  for (const NicRef end : {need.client, need.server}) {
    Node& node = nodes_[end.node];
    std::erase(node.busy_nics, end.nic);
    for (const std::size_t waiting : node.waiting) candidates_.push(waiting);
    node.waiting.clear();
  }
}

}  // namespace rdma_probe::coordinator
