#pragma once

#include <unordered_map>

#include "coordinator/fleet.hpp"
#include "protocol/nccl.hpp"

namespace rdma_probe::coordinator {

// Sends the agents their orders about NCCL, and keeps the answers, which may arrive while something else is measured.
class NcclOrders {
 public:
  using Number = std::uint32_t;

  explicit NcclOrders(Fleet& fleet) : fleet_(fleet) {
    fleet_.on_nccl_frame = [this](std::uint32_t node, const protocol::Frame& frame) {
      const auto found = open_.find(frame.task);
      if (found == open_.end() || found->second.answer) return;
      if (found->second.node != node) throw DecodeError();
      found->second.answer = decode<protocol::NcclAnswer>(frame.payload);
    };
  }
  NcclOrders(const NcclOrders&) = delete;
  NcclOrders& operator=(const NcclOrders&) = delete;
  ~NcclOrders() { fleet_.on_nccl_frame = nullptr; }

  Number send(std::uint32_t node, const protocol::NcclOrder& order) {
    open_[next_] = {node};
    fleet_.send(node, protocol::FrameType::nccl, next_, encode(order));
    return next_++;
  }
  // Null while it is awaited. A node that is lost answers with a failure.
  const protocol::NcclAnswer* peek(Number number) {
    Open& order = open_.at(number);
    if (const auto& absence = fleet_.absence(order.node); absence && !order.answer)
      order.answer = protocol::NcclAnswer{Failure{FailureKind::agent_lost, std::nullopt, absence->reason}};
    return order.answer ? &*order.answer : nullptr;
  }
  // An answer that comes later is dropped.
  std::optional<protocol::NcclAnswer> close(Number number) {
    peek(number);
    return std::move(open_.extract(number).mapped().answer);
  }
  // Returns when all are answered, or the run is interrupted.
  void await(const std::vector<Number>& numbers, Duration limit) {
    auto next = numbers.begin();
    fleet_.turn_while(
        [&] {
          while (next != numbers.end() && peek(*next) != nullptr) ++next;
          return next != numbers.end() && !fleet_.interrupted();
        },
        limit);
  }

 private:
  struct Open {
    std::uint32_t node = 0;
    std::optional<protocol::NcclAnswer> answer;
  };

  Fleet& fleet_;
  std::unordered_map<Number, Open> open_;
  Number next_ = 0;
};

}  // namespace rdma_probe::coordinator
