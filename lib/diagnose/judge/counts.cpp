// Counters that stand out. These are warnings, since no flow has been seen to suffer.

#include <map>

#include "base/statistics.hpp"
#include "judge/events.hpp"
#include "node/counters.hpp"

namespace rdma_probe::judge {
namespace {

// The lower one, so that of two the worse stands out.
std::uint64_t median_count(std::vector<std::uint64_t> counts) { return quantile(counts, 0.5); }

bool stands_out(const Draft& draft, std::uint64_t count, std::uint64_t usual) {
  return static_cast<double>(count) > draft.evidence.policy.excess_factor * static_cast<double>(usual + 1);
}

// A node's NICs have been up for as long, and a rail's have seen the same switches restart. It must exceed both.
void review_link_down_counts(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  const auto counts_of = [&](const std::vector<PortId>& ports, PortId but) {
    std::vector<std::uint64_t> counts;
    for (const PortId port : ports) {
      const std::optional<std::uint64_t>& count = fabric.ports[port].entry->link_down_count;
      if (count && port != but && fabric.ports[port].live()) counts.push_back(*count);
    }
    return counts;
  };
  for (const fabric::Rail& rail : fabric.rails) {
    const std::uint64_t on_rail = median_count(counts_of(rail.ports, no_port));
    for (const PortId port : rail.ports) {
      const std::uint64_t count = fabric.ports[port].entry->link_down_count.value_or(0);
      if (!stands_out(draft, count, on_rail) || draft.diagnosis.statuses[port] == NicStatus::bad) continue;
      const std::uint64_t usual =
          std::max(on_rail, median_count(counts_of(fabric.ports_of[fabric.node_of(port)], port)));
      if (stands_out(draft, count, usual))
        draft.add({Severity::warning, Part::nic, Cause::often_down, port}).usual_count = usual;
    }
  }
}

void review_error_bursts(Draft& draft) {
  std::map<PortId, std::vector<Outage>> bursts;
  std::vector<std::uint64_t> totals(draft.fabric.ports.size());
  for (const Outage& burst : outages_of(draft, {EventKind::errors})) {
    if (!draft.good(burst.port)) continue;
    bursts[burst.port].push_back(burst);
    totals[burst.port] += draft.evidence.timeline.events[burst.spell.event].count.value_or(0);
  }
  for (const fabric::Rail& rail : draft.fabric.rails) {
    std::vector<std::uint64_t> counts;
    counts.reserve(rail.ports.size());
    for (const PortId port : rail.ports) counts.push_back(totals[port]);
    const std::uint64_t usual = median_count(std::move(counts));
    for (const PortId port : rail.ports) {
      if (stands_out(draft, totals[port], usual))
        add_spells(draft, conclusion_of(Severity::warning, Part::nic, Cause::error_bursts, bursts[port]));
    }
  }
}

// InfiniBand is lossless by design, and Ethernet is meant to be where it pauses a priority.
void review_loss(Draft& draft, const Soak& soak) {
  const PortsByName ports(draft.fabric);
  const Fabric& fabric = draft.fabric;
  std::vector<bool> lossless(fabric.rails.size());
  std::vector<std::vector<PortId>> losing(fabric.rails.size());
  for (const SoakedNic& nic : soak.nics) {
    const PortId port = ports.of(nic);
    if (port == no_port) continue;
    const std::uint32_t rail = fabric.ports[port].rail;
    const bool pauses = nic.counters.contains("rx_pfc_frames") || nic.counters.contains("tx_pfc_frames");
    if (pauses || fabric.ports[port].nic().kind == NicKind::infiniband) lossless[rail] = true;
    if (stands_out(draft, node::loss_events(nic.counters), 0)) losing[rail].push_back(port);
  }
  // A fault on the rail loses packets whatever the flow control.
  for (const Conclusion& each : draft.diagnosis.conclusions) {
    if (each.severity == Severity::fault && each.port != no_port && fabric.ports[each.port].live())
      lossless[fabric.ports[each.port].rail] = false;
  }
  for (std::size_t rail = 0; rail < losing.size(); ++rail) {
    if (!lossless[rail] || losing[rail].empty()) continue;
    draft.add({Severity::warning, Part::rail, Cause::not_lossless, losing[rail].front()}).members = losing[rail];
  }
}

}  // namespace

void review_counts(Draft& draft) {
  review_link_down_counts(draft);
  const std::optional<Soak>& soak = draft.evidence.timeline.soak;
  if (!soak) return;
  review_error_bursts(draft);
  review_loss(draft, *soak);
}

}  // namespace rdma_probe::judge
