#include "judge/events.hpp"

#include "base/statistics.hpp"

namespace rdma_probe::judge {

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

std::vector<Outage> outages_of(const Draft& draft, std::initializer_list<EventKind> kinds) {
  const std::vector<Event>& events = draft.evidence.timeline.events;
  if (events.empty()) return {};
  const PortsByName ports(draft.fabric);
  std::vector<Outage> outages;
  for (std::uint32_t index = 0; index < events.size(); ++index) {
    const Event& event = events[index];
    if (std::none_of(kinds.begin(), kinds.end(), [&](EventKind kind) { return event.is(kind); })) continue;
    const Outage outage{
        {event.at_s, event.for_s, index}, ports.of(event), event.peer ? ports.of(*event.peer) : no_port};
    if (outage.port != no_port && (outage.peer != no_port || !event.peer)) outages.push_back(outage);
  }
  std::stable_sort(outages.begin(), outages.end(), [](auto& a, auto& b) { return a.spell.at_s < b.spell.at_s; });
  return outages;
}

std::vector<std::uint32_t> moments_of(const Fabric& fabric, const std::vector<Outage>& outages) {
  std::vector<std::optional<std::uint32_t>> latest(fabric.rails.size());
  std::vector<std::uint32_t> moments;
  for (const Outage& each : outages) {
    std::optional<std::uint32_t>& first = latest[fabric.ports[each.port].rail];
    if (!first || each.spell.at_s > outages[*first].spell.at_s + 2 * same_moment_s) first = moments.size();
    moments.push_back(*first);
  }
  return moments;
}

void SharedParts::cross(Search& search, Part part, fabric::SwitchId above, PortId port, std::uint32_t moment,
                        bool counts) {
  if (part != Part::rail && above == 0) return;
  const auto [entry, is_new] = indexes_.try_emplace({part, above, moment}, parts_.size());
  if (is_new) parts_.emplace_back(part, above);
  const auto least =
      static_cast<std::uint32_t>(std::clamp<std::size_t>(draft_.fabric.rail_of(port).ports.size(), 3, 4));
  search.crosses({first_kind_, entry->second},
                 {.rarity = part == Part::rail ? 5.0 : 3.0, .least_members = least, .size = 1},
                 counts ? std::optional(port) : std::nullopt);
}

void SharedParts::cross_around(Search& search, PortId port, std::uint32_t moment, bool counts) {
  cross(search, Part::leaf, draft_.fabric.leaf_of(port), port, moment, counts);
  cross(search, Part::rail, 0, port, moment, counts);
}

void SharedParts::cross_between(Search& search, const Outage& flow, std::uint32_t moment, bool counts) {
  for (const fabric::SwitchId above : draft_.fabric.uplinks_of({flow.port, flow.peer}))
    cross(search, Part::uplinks, above, flow.port, moment, counts);
  cross(search, Part::rail, 0, flow.port, moment, counts);
}

Conclusion SharedParts::conclusion_of(PartId id, Cause cause, std::vector<Outage> outages) const {
  const auto [part, above] = parts_[id.index];
  Conclusion made{Severity::fault, part, cause};
  if (part != Part::rail) made.switches = {above};
  for (const Outage& each : outages)
    made.members.push_back(part == Part::leaf && draft_.fabric.leaf_of(each.port) != above ? each.peer : each.port);
  made.port = made.members.front();
  made.spells = {
      at_rank(outages, outages.size() / 2, [](auto& a, auto& b) { return a.spell.for_s < b.spell.for_s; }).spell};
  return made;
}

Conclusion conclusion_of(Severity severity, Part part, Cause cause, std::span<const Outage> outages) {
  Conclusion made{severity, part, cause, outages.front().port, part == Part::link ? outages.front().peer : no_port};
  for (const Outage& each : outages) made.spells.push_back(each.spell);
  return made;
}

void add_spells(Draft& draft, Conclusion made) {
  std::vector<Conclusion>& all = draft.diagnosis.conclusions;
  const auto known =
      !is_shared(made.part) ? all.end() : std::find_if(all.begin(), all.end(), [&](const Conclusion& each) {
        return each.cause == made.cause && each.part == made.part && each.switches == made.switches &&
               draft.fabric.on_one_rail({each.port, made.port});
      });
  if (known != all.end()) {
    made.severity = std::min(made.severity, known->severity);
    made.spells.insert(made.spells.end(), known->spells.begin(), known->spells.end());
    made.members.insert(made.members.end(), known->members.begin(), known->members.end());
    all.erase(known);
  }
  std::sort(made.members.begin(), made.members.end());
  made.members.erase(std::unique(made.members.begin(), made.members.end()), made.members.end());
  std::stable_sort(made.spells.begin(), made.spells.end(),
                   [](const Spell& a, const Spell& b) { return a.for_s > b.for_s; });
  draft.name(std::move(made));
}

// A port says for itself that it lost its link, so nothing needs proof. Both ends of a cable between two nodes lose it.
void explain_link_downs(Draft& draft) {
  enum Kind : std::uint8_t { own_port, cable, common };
  const std::vector<Outage> outages = outages_of(draft, {EventKind::link_down});
  const std::vector<std::uint32_t> moments = moments_of(draft.fabric, outages);
  SharedParts shared_parts(draft, common);
  Search search = draft.search();
  for (std::uint32_t index = 0; index < outages.size(); ++index) {
    const PortId port = outages[index].port;
    search.add_poor({.source = index, .surprise = surprise_of(0)});
    search.crosses({own_port, index}, {});
    if (draft.fabric.rail_of(port).ports.size() == 2)
      search.crosses({cable, moments[index]}, {.least_members = 2, .size = 1}, port);
    shared_parts.cross_around(search, port, moments[index], true);
  }
  std::map<std::pair<Part, PortId>, std::vector<Outage>> by_part;
  for (const Suspect& suspect : search.explain()) {
    std::vector<Outage> own;
    for (const std::uint32_t source : suspect.sources) own.push_back(outages[source]);
    const std::vector<PortId>& rail = draft.fabric.rail_of(own.front().port).ports;
    if (shared_parts.has(suspect.part))
      add_spells(draft, shared_parts.conclusion_of(suspect.part, Cause::flapping, own));
    if (suspect.part.kind == own_port) by_part[{Part::nic, own.front().port}].push_back(own.front());
    if (suspect.part.kind == cable) by_part[{Part::link, rail[0]}].push_back({own.front().spell, rail[0], rail[1]});
  }
  for (const auto& [part, own] : by_part)
    add_spells(draft, conclusion_of(Severity::fault, part.first, Cause::flapping, own));
}

}  // namespace rdma_probe::judge
