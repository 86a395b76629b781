#include "judge/outages.hpp"

#include <map>
#include <set>
#include "base/statistics.hpp"

namespace rdma_probe::judge {
namespace {

// Two or three may be one node's, or chance.
constexpr std::size_t fewest_with_one_cause = 4;

void sort_longest_first(std::vector<Spell>& spells) {
  std::stable_sort(spells.begin(), spells.end(), [](const Spell& a, const Spell& b) { return a.for_s > b.for_s; });
}

// The switch that all of them hang from, or whose uplinks all of them cross.
std::optional<fabric::SwitchId> shared_switch(const Fabric& fabric, std::span<const Outage> outages) {
  std::map<fabric::SwitchId, std::size_t> counts;
  for (const Outage& each : outages) {
    if (each.peer == no_port) {
      ++counts[fabric.leaf_of(each.port)];
    } else {
      for (const fabric::SwitchId id : fabric.uplinks_of({each.port, each.peer})) ++counts[id];
    }
  }
  for (const auto& [id, count] : counts) {
    if (count == outages.size() && !fabric.switches.name(id).empty()) return id;
  }
  return std::nullopt;
}

void name_shared_cause(Draft& draft, Cause cause, std::span<Outage> outages) {
  const std::optional<fabric::SwitchId> shared = shared_switch(draft.fabric, outages);
  const Part part = !shared ? Part::rail : outages.front().peer == no_port ? Part::leaf : Part::uplinks;
  std::vector<fabric::SwitchId> switches;
  if (shared) switches.push_back(*shared);
  std::vector<Conclusion>& all = draft.diagnosis.conclusions;
  const auto known = std::find_if(all.begin(), all.end(), [&](const Conclusion& each) {
    return each.cause == cause && each.part == part && each.switches == switches &&
           draft.fabric.on_one_rail({each.port, outages.front().port});
  });
  Conclusion& whole = known != all.end() ? *known : draft.add({Severity::warning, part, cause, outages.front().port});
  whole.switches = std::move(switches);
  for (const Outage& each : outages) {
    if (each.grave) whole.severity = Severity::fault;
    whole.members.push_back(each.port);
    if (each.grave && each.peer == no_port) draft.diagnosis.statuses[each.port] = NicStatus::unknown;
  }
  std::sort(whole.members.begin(), whole.members.end());
  whole.members.erase(std::unique(whole.members.begin(), whole.members.end()), whole.members.end());
  const auto shorter = [](auto& a, auto& b) { return a.spell.for_s < b.spell.for_s; };
  whole.spells.push_back(at_rank(outages, outages.size() / 2, shorter).spell);
  sort_longest_first(whole.spells);
}

}  // namespace

PortsByName::PortsByName(const Fabric& fabric) : fabric_(fabric) {
  for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) nodes_[fabric.nodes[node].name] = node;
}

PortId PortsByName::find(const std::string& node, const std::string& device, int port) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return no_port;
  for (const PortId id : fabric_.ports_of[found->second]) {
    const Nic& nic = fabric_.ports[id].nic();
    if (fabric_.ports[id].live() && nic.name == device && nic.port == port) return id;
  }
  return no_port;
}

void name_shared_causes(Draft& draft, Cause cause, std::vector<Outage>& outages) {
  const Fabric& fabric = draft.fabric;
  const auto place = [&](const Outage& each) { return std::pair(fabric.ports[each.port].rail, each.spell.at_s); };
  std::stable_sort(outages.begin(), outages.end(), [&](auto& a, auto& b) { return place(a) < place(b); });
  std::vector<Outage> others;
  for (auto first = outages.begin(); first != outages.end();) {
    const auto [rail, at_s] = place(*first);
    const auto last =
        std::find_if(first, outages.end(),
                     [&, end = std::pair(rail, at_s + 2 * same_moment_s)](auto& each) { return place(each) > end; });
    std::set<PortId> ports;
    for (auto each = first; each != last; ++each) ports.insert(each->port);
    if (ports.size() < std::clamp<std::size_t>(fabric.rails[rail].ports.size(), 3, fewest_with_one_cause)) {
      others.push_back(*first++);
      continue;
    }
    name_shared_cause(draft, cause, {first, last});
    first = last;
  }
  outages = std::move(others);
}

void name_outages(Draft& draft, Severity severity, Part part, Cause cause, std::span<const Outage> outages) {
  const Outage& first = outages.front();
  Conclusion& added = draft.add({severity, part, cause, first.port, part == Part::link ? first.peer : no_port});
  for (const Outage& each : outages) added.spells.push_back(each.spell);
  sort_longest_first(added.spells);
  if (severity == Severity::fault && part == Part::nic) draft.diagnosis.statuses[first.port] = NicStatus::bad;
}

void drop_explained(Draft& draft) {
  std::vector<Conclusion>& all = draft.diagnosis.conclusions;
  std::set<std::uint64_t> named;
  for (const Conclusion& each : all) {
    if (each.spells.empty() || each.severity != Severity::fault) continue;
    named.insert(Link{each.port, each.part == Part::link ? each.peer : each.port}.key());
    for (const PortId port : each.part == Part::uplinks ? std::vector<PortId>() : each.members)
      named.insert(Link{port, port}.key());
  }
  const auto is_named = [&](PortId one, PortId other) { return named.contains(Link{one, other}.key()); };
  std::erase_if(all, [&](const Conclusion& each) {
    if (!each.shortfall || each.cause == Cause::corrupt || each.cause == Cause::not_run) return false;
    if (each.part == Part::nic) return is_named(each.port, each.port);
    return each.part == Part::link && (is_named(each.port, each.port) || is_named(each.peer, each.peer) ||
                                       (is_named(each.port, each.peer) && each.severity != Severity::fault));
  });
}

void review_link_downs(Draft& draft) {
  const std::vector<Event>& events = draft.evidence.timeline.events;
  if (events.empty()) return;
  const PortsByName ports(draft.fabric);
  std::vector<Outage> outages;
  for (std::uint32_t index = 0; index < events.size(); ++index) {
    const PortId port = events[index].is(EventKind::link_down) ? ports.of(events[index]) : no_port;
    if (port != no_port) outages.push_back({{events[index].at_s, events[index].for_s, index}, port});
  }
  name_shared_causes(draft, Cause::flapping, outages);
  std::map<PortId, std::vector<Outage>> by_port;
  for (const Outage& each : outages) by_port[each.port].push_back(each);
  for (auto& [port, own] : by_port) {
    // Both ends of a cable between two nodes lose their link with it.
    const std::vector<PortId>& rail = draft.fabric.rail_of(port).ports;
    const PortId other = rail.size() == 2 ? Link{rail[0], rail[1]}.other(port) : no_port;
    const bool both = by_port.contains(other) &&
                      std::abs(by_port[other].front().spell.at_s - own.front().spell.at_s) <= 2 * same_moment_s;
    own.front().peer = other;
    if (both) draft.diagnosis.statuses[port] = NicStatus::unknown;
    if (!both || port < other)
      name_outages(draft, Severity::fault, both ? Part::link : Part::nic, Cause::flapping, own);
  }
  drop_explained(draft);
}

}  // namespace rdma_probe::judge
