#include "coordinator/reach_queue.hpp"

namespace rdma_probe::coordinator {

std::optional<std::size_t> ReachQueue::next_candidate() {
  for (; !freed_nodes_.empty(); freed_nodes_.pop_back()) {
    Node& node = nodes_[freed_nodes_.back()];
    if (node.waiting.empty() || node.running >= most_checks_per_node) continue;
    const std::size_t index = node.waiting.front();
    node.waiting.pop_front();
    return index;
  }
  if (first_untried_ == checks_.size()) return std::nullopt;
  return first_untried_++;
}

// A check that cannot start waits on the node in its way.
std::optional<std::size_t> ReachQueue::start_next() {
  while (const auto index = next_candidate()) {
    Node& client = nodes_[checks_[*index].client_node];
    Node& server = nodes_[checks_[*index].server_node];
    Node& busier = client.running > server.running ? client : server;
    if (busier.running >= most_checks_per_node) {
      busier.waiting.push_back(static_cast<std::uint32_t>(*index));
      continue;
    }
    ++client.running;
    ++server.running;
    return index;
  }
  return std::nullopt;
}

void ReachQueue::finish(std::size_t index) {
  for (const std::uint32_t node : {checks_[index].client_node, checks_[index].server_node}) {
    --nodes_[node].running;
    freed_nodes_.push_back(node);
  }
}

}  // namespace rdma_probe::coordinator
