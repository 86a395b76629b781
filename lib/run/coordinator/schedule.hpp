#pragma once

#include <functional>
#include <optional>
#include <queue>
#include <vector>

#include "model/measurement.hpp"

namespace rdma_probe::coordinator {

// Which measurement may start next: the earliest whose NICs are idle and whose nodes have the cores for it.
class Schedule {
 public:
  static constexpr std::uint8_t whole_core = 8;  // parts

  struct Need {
    NicRef client;
    NicRef server;
    std::uint8_t client_parts = whole_core;
    std::uint8_t server_parts = 0;
    bool whole_nodes = false;  // nothing else may run on its nodes, whose NICs can share a PCIe uplink
    bool at_once = false;      // it is meant to share a NIC, and waits for nothing
  };

  // `cores` is per node. A need that exceeds a node's cores takes all of them.
  Schedule(std::vector<Need> needs, std::vector<std::uint32_t> cores, std::optional<std::uint32_t> max_concurrent);

  std::optional<std::size_t> start_next();
  void finish(std::size_t index);
  bool has_idle_core(std::uint32_t node) const;

 private:
  struct Node {
    std::uint32_t cores = 0;
    std::uint32_t busy_parts = 0;
    std::vector<std::uint32_t> busy_nics;
    std::vector<std::size_t> waiting;
  };

  static std::uint32_t parts_needed(const Need& need, std::uint32_t node);
  bool has_room(const Need& need, NicRef end) const;

  std::vector<Need> needs_;
  std::vector<Node> nodes_;
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> candidates_;
  std::size_t free_slots_;
};

}  // namespace rdma_probe::coordinator
