#include "plan/agenda.hpp"

namespace rdma_probe::plan {

Agenda::Agenda(const fabric::Fabric& fabric, const judge::Flows& flows, Stream& stream)
    : fabric_(fabric),
      flows_(flows),
      stream_(stream),
      counts_(fabric.ports.size()),
      added_(fabric.ports.size()),
      retests_(fabric.ports.size()) {}

Planned Agenda::plan(Measurement made, bool alone_on_rail) const {
  const fabric::Link link = fabric_.link_of(made);
  const judge::Leaves& leaves = flows_.leaves();
  Planned planned{std::move(made)};
  const Engine engine = planned.measurement.engine();
  if (engine != Engine::reach) planned.max_concurrent = fabric_.max_concurrent();
  if (engine == Engine::reach || engine == Engine::latency ||
      (!leaves.crosses(link) && !leaves.are_unknown(link.server)))
    return planned;
  const auto first_rail = static_cast<std::uint32_t>(fabric_.ports.size());
  planned.cables = {{first_rail + fabric_.ports[link.server].rail, alone_on_rail}};
  for (const PortId port : {link.server, link.client}) {
    if (!leaves.crosses(link)) continue;
    planned.cables.push_back({leaves.of(port), planned.measurement.retest});
    // One switch may serve several rails.
    if (leaves.is_named(port))
      planned.cables.push_back(
          {first_rail + static_cast<std::uint32_t>(fabric_.rails.size()) + fabric_.leaf_of(port), alone_on_rail});
  }
  return planned;
}

bool Agenda::add(Planned planned) {
  const fabric::Link link = fabric_.link_of(planned.measurement);
  // Every question has its own limit. This one ends the run whatever those do.
  const double most_retests = 16 * fabric_.run.policy.max_retests;
  const bool is_extra = planned.measurement.retest || planned.measurement.purpose == Purpose::baseline;
  if (flows_.lost(link) || (is_extra && std::max(++retests_[link.server], ++retests_[link.client]) > most_retests))
    return false;
  const std::uint32_t trials = planned.measurement.duplex ? 2 : 1;
  const auto engine = static_cast<std::size_t>(planned.measurement.engine());
  planned.visit_ends([&](NicRef end, Side) { added_[fabric_.id_of(end)][engine] += trials; });
  added_[planned.shared_side == Side::server ? link.server : link.client][engine] += planned.more_ends.size();
  open_count_ += trials + planned.more_ends.size();
  stream_.submit(std::move(planned));
  return true;
}

void Agenda::take(std::span<const Trial> results) {
  for (std::size_t port = 0; port < counts_.size(); ++port) {
    for (std::size_t engine = 0; engine < counts_[port].size(); ++engine)
      counts_[port][engine] += std::exchange(added_[port][engine], 0);
  }
  for (const Trial& trial : results) {
    const fabric::Link link = fabric_.link_of(trial.measurement);
    for (const PortId port : {link.server, link.client})
      --counts_[port][static_cast<std::size_t>(trial.measurement.engine())];
  }
  open_count_ -= results.size();
}

bool Agenda::awaits_on(const fabric::Rail& rail, Engine engine) const {
  return std::any_of(rail.ports.begin(), rail.ports.end(),
                     [&](PortId port) { return awaits(port, engine) || has_added(port, engine); });
}

}  // namespace rdma_probe::plan
