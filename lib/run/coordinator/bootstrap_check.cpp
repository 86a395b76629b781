#include "coordinator/bootstrap_check.hpp"

#include <set>

namespace rdma_probe::coordinator {
namespace {

// Its neighbours in NCCL's ring, and a distant one, so that a bad node and its neighbours can be told apart.
std::set<std::size_t> places_to_call(std::size_t own, std::size_t count) {
  std::set<std::size_t> places{(own + 1) % count, (own + count - 1) % count, (own + count / 2) % count};
  places.erase(own);
  return places;
}

}  // namespace

BootstrapCheck::BootstrapCheck(NcclOrders& orders, std::vector<Inventory>& nodes) : orders_(orders) {
  for (Inventory& node : nodes) {
    if (!node.absence && node.bootstrap && node.bootstrap->port != 0) callers_.push_back(&node);
  }
  if (callers_.size() < 2) callers_.clear();
  for (std::size_t own = 0; own < callers_.size(); ++own) {
    protocol::NcclOrder order{protocol::NcclStep::call};
    for (const std::size_t place : places_to_call(own, callers_.size()))
      order.peers.push_back({callers_[place]->bootstrap->address, callers_[place]->bootstrap->port});
    numbers_.push_back(orders_.send(callers_[own] - nodes.data(), order));
  }
}

void BootstrapCheck::finish(Duration call_limit) {
  orders_.await(numbers_, call_limit + 10s);
  std::vector<std::vector<std::optional<std::string>>> errors;
  for (const NcclOrders::Number number : numbers_)
    errors.push_back(orders_.close(number).value_or(protocol::NcclAnswer{}).call_errors);
  for (std::size_t own = 0; own < callers_.size(); ++own) {
    const std::set<std::size_t> places = places_to_call(own, callers_.size());
    if (errors[own].size() != places.size()) continue;
    auto error = errors[own].begin();
    for (const std::size_t place : places) {
      // An agent that has gone took its listener along.
      if (!errors[place].empty()) callers_[own]->bootstrap->calls.push_back({callers_[place]->name, *error});
      has_failures_ |= (error++)->has_value();
    }
  }
}

}  // namespace rdma_probe::coordinator
