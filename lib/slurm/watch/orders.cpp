#include "watch/orders.hpp"

namespace rdma_probe::watch {

Orders::Orders(coordinator::Fleet& fleet, std::function<bool()> step_has_ended)
    : fleet_(fleet), step_has_ended_(std::move(step_has_ended)) {
  fleet_.on_watch_frame = [this](std::uint32_t node, const protocol::Frame& frame) {
    if (const auto open = open_.find(frame.task); open != open_.end())
      open->second.answers[node] = decode<Answer>(frame.payload);
  };
}

Orders::Ticket Orders::send(const std::vector<std::uint32_t>& nodes, const Order& order) {
  const std::string payload = encode(order);
  for (const std::uint32_t node : nodes) fleet_.send(node, protocol::FrameType::watch, next_ticket_, payload);
  open_[next_ticket_].awaited = nodes;
  return next_ticket_++;
}

Answers Orders::collect(Ticket ticket, Duration limit, const std::function<bool(const Answers&)>& enough) {
  Open& open = open_.at(ticket);
  const auto awaits_any = [&] {
    while (!open.awaited.empty() && (open.answers.contains(open.awaited.back()) || fleet_.absence(open.awaited.back())))
      open.awaited.pop_back();
    return !open.awaited.empty() && !step_has_ended_() && !(enough && enough(open.answers));
  };
  fleet_.turn_while(awaits_any, limit);
  return std::move(open_.extract(ticket).mapped().answers);
}

}  // namespace rdma_probe::watch
