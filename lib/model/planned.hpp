#pragma once

#include "model/measurement.hpp"
#include "model/outcome.hpp"

namespace rdma_probe {
inline namespace model {

// A measurement that has yet to be made, and what it asks of the schedule.
struct Planned {
  // Cables between switches that it loads, by a number of the planner's choice.
  struct Cables {
    std::uint32_t id = 0;
    bool alone = false;  // nothing else of ours may load them meanwhile
  };

  Measurement measurement;
  // Each of these does as the end that is not `shared_side` does, at the same time.
  std::vector<NicRef> more_ends;
  Side shared_side = Side::server;
  std::vector<Cables> cables;
  std::optional<std::uint32_t> max_concurrent;  // over the whole fabric
  double not_before_s = 0;

  template <class Visit>
  void visit_ends(const Visit& visit) const {
    visit(measurement.server, Side::server);
    visit(measurement.client, Side::client);
    for (const NicRef end : more_ends) visit(end, shared_side == Side::server ? Side::client : Side::server);
  }
  // It gives one trial for each of these, in this order.
  std::vector<Measurement> measurements() const {
    std::vector<Measurement> all(1 + more_ends.size() + (measurement.duplex ? 1 : 0), measurement);
    if (measurement.duplex) std::swap(all[1].server, all[1].client);
    for (std::size_t index = 0; index < more_ends.size(); ++index)
      (shared_side == Side::server ? all[index + 1].client : all[index + 1].server) = more_ends[index];
    return all;
  }
};

}  // namespace model
}  // namespace rdma_probe
