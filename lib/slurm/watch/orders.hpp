#pragma once

#include "coordinator/fleet.hpp"
#include "watch/messages.hpp"

namespace rdma_probe::watch {

using Answers = std::map<std::uint32_t, Answer>;  // by node

// Sends orders to the agents, and collects their answers.
class Orders {
 public:
  using Ticket = std::uint32_t;

  Orders(coordinator::Fleet& fleet, std::function<bool()> step_has_ended);
  Orders(const Orders&) = delete;
  Orders& operator=(const Orders&) = delete;
  ~Orders() { fleet_.on_watch_frame = nullptr; }

  coordinator::Fleet& fleet() { return fleet_; }
  Ticket send(const std::vector<std::uint32_t>& nodes, const Order& order);
  // Those that have come when every node has answered or was lost, when they are `enough`, or after `limit`.
  Answers collect(Ticket ticket, Duration limit, const std::function<bool(const Answers&)>& enough = nullptr);
  Answers carry_out(const std::vector<std::uint32_t>& nodes, const Order& order, Duration limit) {
    return collect(send(nodes, order), limit);
  }

 private:
  struct Open {
    std::vector<std::uint32_t> awaited;
    Answers answers;
  };

  coordinator::Fleet& fleet_;
  std::function<bool()> step_has_ended_;
  std::map<Ticket, Open> open_;
  Ticket next_ticket_ = 0;
};

}  // namespace rdma_probe::watch
