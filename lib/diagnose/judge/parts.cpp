#include "judge/parts.hpp"

#include <cmath>

namespace rdma_probe::judge {
namespace {

enum Family : std::uint8_t { of_nics, of_links };

// Bad NICs are common, and come in batches. A fault between two good NICs is far rarer.
constexpr double nic_rarity = 3;
constexpr double link_rarity = 6;
// Fewer bad NICs under one leaf may well be chance.
constexpr std::uint32_t fewest_nics_of_a_leaf = 4;
// Two are a link.
constexpr std::uint32_t fewest_nics_of_a_rail = 3;

}  // namespace

SeriesParts::SeriesParts(const Draft& draft, const Grades& grades)
    : draft_(draft),
      fabric_(draft.fabric),
      leaves_(draft.flows.leaves()),
      grades_(grades),
      corroborated_rarity_(nic_rarity + std::log(draft.evidence.policy.false_alarm_chance) - 1),
      on_leaf_(fabric_.ports.size()),
      on_switch_(fabric_.switches.size()),
      on_rail_(fabric_.rails.size()),
      accused_links_(2 * draft.flows.links().size()) {
  std::vector<bool> has_results(fabric_.nodes.size());
  for (PortId port = 0; port < fabric_.ports.size(); ++port) {
    if (std::max(grades.standing()[2 * port], grades.standing()[2 * port + 1]) < 0) continue;
    has_results[fabric_.node_of(port)] = true;
    ++on_leaf_[leaves_.of(port)], ++on_switch_[fabric_.leaf_of(port)], ++on_rail_[fabric_.ports[port].rail];
  }
  node_count_ = std::count(has_results.begin(), has_results.end(), true);
  for (std::size_t index = 0; index < on_rail_.size(); ++index) {
    if (!fabric_.rails[index].needed) continue;
    ++needed_rails_;
    on_needed_rails_ =
        on_needed_rails_ && on_rail_[index] > 0 ? std::optional(*on_needed_rails_ + on_rail_[index]) : std::nullopt;
  }
}

Part SeriesParts::part_of(PartId id) {
  return std::array{Part::nic,  Part::node,      Part::leaf,    Part::leaf,    Part::rail, Part::fabric,
                    Part::link, Part::leaf_pair, Part::uplinks, Part::uplinks, Part::core}[id.kind];
}

template <class Visit>
void SeriesParts::visit_parts_around(HalfId half, const Visit& visit) const {
  const PortId port = port_of(half);
  const std::uint32_t way = half % 2;
  visit(PartId{nic, half});
  if (fabric_.needed(port)) visit(PartId{node, 2 * fabric_.node_of(port) + way});
  if (const fabric::SwitchId above = fabric_.leaf_of(port); above != 0) {
    visit(PartId{leaf, 2 * leaves_.of(port) + way});
    visit(PartId{whole_leaf, 2 * above + way});
  }
  visit(PartId{rail, fabric_.ports[port].rail});
  if (fabric_.needed(port)) visit(PartId{all_rails, 0});
}

template <class Visit>
void SeriesParts::visit_parts_between(const Flow& flow, const Visit& visit) const {
  const Link ends = grades_.link_of(flow);
  visit(PartId{link, flow.path});
  if (!leaves_.crosses(ends)) return;
  const std::uint32_t on_rail = fabric_.ports[ends.server].rail;
  const Link leaves{leaves_.of(ends.server), leaves_.of(ends.client)};
  if (const auto pair = leaf_pairs_.find(leaves.key()); pair != leaf_pairs_.end())
    visit(PartId{leaf_pair, pair->second});
  for (const LeafId each : {leaves.server, leaves.client}) visit(PartId{uplinks, each});
  const auto above = [&](PortId port) { return fabric_.switches.parent(fabric_.leaf_of(port)); };
  for (const fabric::SwitchId id :
       above(ends.server) != above(ends.client) ? fabric_.uplinks_of(ends) : std::vector<fabric::SwitchId>()) {
    if (id != fabric_.leaf_of(ends.server) && id != fabric_.leaf_of(ends.client))
      visit(PartId{higher_uplinks, static_cast<std::uint32_t>(id * on_rail_.size() + on_rail)});
  }
  visit(PartId{core, on_rail});
}

bool SeriesParts::lies_within(HalfId half, PartId id) const {
  bool found = false;
  visit_parts_around(half, [&](PartId each) { found |= each == id; });
  return found;
}

std::pair<fabric::SwitchId, PortId> SeriesParts::place_of_uplinks(PartId id, const Flow& flow) const {
  if (id.kind == uplinks) return {fabric_.leaf_of(id.index), id.index};
  const auto wanted = static_cast<fabric::SwitchId>(id.index / on_rail_.size());
  std::optional<fabric::SwitchId> above = fabric_.leaf_of(port_of(flow.from));
  while (above && above != wanted) above = fabric_.switches.parent(*above);
  return {wanted, port_of(above ? flow.from : flow.to)};
}

bool SeriesParts::trained_low(PortId port) const {
  return grades_.series.metric == Metric::bandwidth &&
         fabric_.ports[port].line_gbps < draft_.evidence.policy.slow_link_share * fabric_.peer_group_of(port).line_gbps;
}

// A set of NICs is considered once all of them have done badly. A NIC whose inventory says that it is slow needs no
// third one to tell it from its peer.
std::optional<PartTraits> SeriesParts::traits_around(PartId id, PortId port, const Flow& flow) const {
  const auto of_size = [&](std::uint32_t members, bool possible, double rarity = nic_rarity) {
    return possible ? std::optional(PartTraits{rarity, 1, members, of_nics, id.kind}) : std::nullopt;
  };
  const std::uint32_t on_leaf = on_leaf_[leaves_.of(port)];
  const std::uint32_t on_switch = on_switch_[fabric_.leaf_of(port)];
  const std::uint32_t on_rail = on_rail_[fabric_.ports[port].rail];
  if (id.kind == nic) return of_size(0, true, trained_low(port) && flow.score > 0 ? corroborated_rarity_ : nic_rarity);
  // One NIC outside a dead leaf has no peer left to show that the rest of the rail works.
  const bool has_an_outside = on_leaf + (flow.score > 0 ? 0 : 1) < on_rail;
  if (id.kind == leaf) return of_size(on_leaf, on_leaf >= fewest_nics_of_a_leaf && has_an_outside);
  if (id.kind == whole_leaf)
    return of_size(on_switch,
                   on_switch >= fewest_nics_of_a_leaf && on_switch > on_leaf && on_leaf > 1 && has_an_outside);
  if (id.kind == rail)
    return of_size(on_rail, on_rail >= fewest_nics_of_a_rail && (needed_rails_ > 1 || !fabric_.needed(port)));
  if (id.kind == all_rails) {
    const bool all_miss_the_line_rate = are_of_two_nodes() && needed_rails_ > 1 &&
                                        grades_.baselines.shortfall(flow).yardstick == Yardstick::line_rate &&
                                        flow.score > 0 && !trained_low(port_of(flow.from)) &&
                                        !trained_low(port_of(flow.to));
    return of_size(on_needed_rails_.value_or(0),
                   on_needed_rails_ && (on_rail >= fewest_nics_of_a_rail || all_miss_the_line_rate),
                   all_miss_the_line_rate ? corroborated_rarity_ : nic_rarity);
  }
  std::uint32_t nics = 0;
  bool all_low = flow.score > 0;
  for (const PortId each : fabric_.ports_of[fabric_.node_of(port)]) {
    if (!fabric_.needed(each) || draft_.diagnosis.unused[each]) continue;
    ++nics;
    all_low = all_low && fabric_.ports[each].live() && trained_low(each);
  }
  return of_size(nics, nics > 1 && (all_low || !are_of_two_nodes()), all_low ? corroborated_rarity_ : nic_rarity);
}

// Distance between good NICs is never a fault, and neither is their slow cell in a matrix. A link that was only tried
// in search of a peer may not be meant to work, and may have met its suspect in a dip.
bool SeriesParts::counts_against_link(const Flow& flow) const {
  const Link ends = grades_.link_of(flow);
  const Baseline& baseline = grades_.baselines.of(flow);
  if (grades_.series.metric == Metric::least_latency || ends.server == ends.client || grades_.passes_as_link(flow))
    return false;
  if (grades_.series.metric == Metric::reach)
    return draft_.flows.links()[flow.path / 2].planned || (fabric_.on_one_rail(ends) && !draft_.diagnosis.recabled);
  if (!grades_.ends_are_good(flow)) return true;
  if (flow.retest && !accused_links_[flow.path] && !(grades_.ends_were_good(flow) && fabric_.on_one_rail(ends)))
    return false;
  return flow.score == 0 || (!baseline.too_low() && (!fabric_.coverage.across_rails || flow.score < baseline.floor));
}

// What a NIC carried with both its peers at once shows it to be the limit if that is well under what they did alone.
bool SeriesParts::accuses_by_itself(const Flow& load) const {
  std::map<HalfId, double> alone;
  for (const Flow& flow : grades_.flows) {
    if (flow.from != flow.to && (flow.from == load.from || flow.to == load.from))
      alone[flow.other(load.from)] = std::max(alone[flow.other(load.from)], flow.score);
  }
  return alone.size() == 2 &&
         load.score < draft_.evidence.policy.slow_link_share * (alone.begin()->second + alone.rbegin()->second);
}

void SeriesParts::accuse(const Flow& flow, Search& search) {
  const Observation seen = grades_.observe(flow);
  search.add_poor(seen);
  for (const HalfId half : {flow.from, flow.to}) {
    // Latency says nothing against a NIC whose peer is late too.
    if (grades_.series.metric == Metric::least_latency && !grades_.is_good(flow.other(half))) continue;
    visit_parts_around(half, [&](PartId id) {
      // A busy NIC beside a bad one does not make their node bad.
      const auto member = seen.rival && id.kind != nic && id.kind < rail ? std::nullopt : std::optional(port_of(half));
      if (const auto traits = traits_around(id, port_of(half), flow)) search.crosses(id, *traits, member);
    });
  }
  if (!counts_against_link(flow)) return;
  accused_links_[flow.path] = true;
  const Link ends = grades_.link_of(flow);
  if (leaves_.crosses(ends))
    leaf_pairs_.try_emplace(Link{leaves_.of(ends.server), leaves_.of(ends.client)}.key(), leaf_pairs_.size());
  // Only links between good NICs that are not busy show that switches are to blame. Some may find a good uplink.
  const auto member =
      grades_.ends_are_good(flow) && seen.rival != Cause::busy ? std::optional(flow.path / 2) : std::nullopt;
  const double most = std::min(draft_.evidence.policy.switch_share, 0.999);
  // The uplinks of a leaf with one NIC carry just that NIC's flows, so only a telling result sets them apart from it.
  const auto is_only_its_nic = [&](LeafId of_leaf) {
    const HalfId half = leaves_.of(port_of(flow.from)) == of_leaf ? flow.from : flow.to;
    return on_leaf_[of_leaf] == 1 && grades_.is_good(half) && grades_.good_counts()[half] < 1;
  };
  visit_parts_between(flow, [&](PartId id) {
    if (id.kind == uplinks && is_only_its_nic(id.index)) return;
    search.crosses(id,
                   id.kind == link        ? PartTraits{link_rarity, 1, 0, of_links, 0}
                   : id.kind == leaf_pair ? PartTraits{nic_rarity + 1, 1, 2, of_links, 1}
                   : id.kind == core      ? PartTraits{nic_rarity - 1, 1, 3, of_links, 2}
                                          : PartTraits{nic_rarity, most, 3, of_links, 1},
                   member);
  });
}

// The good results of each half are added up first, since all the parts around it get the same.
void SeriesParts::clear_nics(Search& search) const {
  for (const Flow& flow : grades_.flows) {
    for (const HalfId half : {flow.from, flow.to}) {
      if (!flow.accuses && !grades_.shows_good(flow, half) && !draft_.is_accounted_for(port_of(flow.other(half))))
        visit_parts_around(half, [&](PartId id) { search.add_bound(id, grades_.share(flow)); });
    }
  }
  const std::vector<double>& counts = grades_.good_counts();
  for (HalfId half = 0; half < counts.size(); ++half) {
    if (counts[half] > 0) visit_parts_around(half, [&](PartId id) { search.add_good(id, counts[half]); });
  }
}

void SeriesParts::clear_link(const Flow& flow, Search& search) const {
  const bool may_matter = accused_links_[flow.path] || (!leaf_pairs_.empty() && leaves_.crosses(grades_.link_of(flow)));
  if (!may_matter || flow.from == flow.to || !grades_.passes_as_link(flow)) return;
  const double count = grades_.good_count(flow);
  visit_parts_between(flow, [&](PartId id) {
    search.add_good(id, id.kind == uplinks || id.kind == higher_uplinks ? std::min(count, 1.0) : count,
                    flow.retest && accused_links_[flow.path]);
  });
}

std::vector<Suspect> SeriesParts::explain() {
  Search search = draft_.search();
  for (const Flow* flow : grades_.poor()) {
    if (!grades_.took_a_bad_route(*flow)) accuse(*flow, search);
  }
  for (const Flow& flow : grades_.flows) {
    if (flow.from == flow.to && !flow.accuses && !grades_.passes(flow) &&
        !draft_.is_accounted_for(port_of(flow.from)) && accuses_by_itself(flow))
      accuse(flow, search);
  }
  clear_nics(search);
  for (const Flow& flow : grades_.flows) clear_link(flow, search);
  return search.explain();
}

}  // namespace rdma_probe::judge
