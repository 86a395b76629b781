#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

namespace rdma_probe::coordinator {

// Which reach check may start next. They share NICs and cores freely, but each end is a thread, so a node takes only so
// many at once.
class ReachQueue {
 public:
  struct Ends {
    std::uint32_t client_node;
    std::uint32_t server_node;
  };
  static constexpr std::uint32_t most_checks_per_node = 128;

  ReachQueue(std::vector<Ends> checks, std::size_t node_count) : checks_(std::move(checks)), nodes_(node_count) {}

  std::optional<std::size_t> start_next();
  void finish(std::size_t index);

 private:
  struct Node {
    std::uint32_t running = 0;
    std::deque<std::uint32_t> waiting;
  };

  std::optional<std::size_t> next_candidate();

  std::vector<Ends> checks_;
  std::vector<Node> nodes_;
  std::size_t first_untried_ = 0;
  std::vector<std::uint32_t> freed_nodes_;
};

}  // namespace rdma_probe::coordinator
