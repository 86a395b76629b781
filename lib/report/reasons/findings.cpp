#include "report/reasons/reasons.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/hostlist.hpp"
#include "node/cards.hpp"
#include "node/counters.hpp"
#include "node/selection.hpp"
#include "report/figure_unit.hpp"

namespace rdma_probe::report {
namespace {

Open<Cause> code_of(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const Shortfall shortfall = conclusion.shortfall.value_or(Shortfall{});
  if (conclusion.cause == Cause::absent) return Open<Cause>(fabric.nodes[conclusion.node].absence->code);
  if (conclusion.cause == Cause::not_run)
    return Open<Cause>(name_of(fabric.run.trials[shortfall.trial].outcome.failure->kind));
  if (conclusion.cause != Cause::shortfall) return conclusion.cause;
  if (shortfall.metric == Metric::reach) return Cause::unreachable;
  if (shortfall.score == 0) return Cause::broken;
  return shortfall.metric == Metric::bandwidth ? Cause::slow
         : shortfall.metric == Metric::loss    ? Cause::lossy
                                               : Cause::high_latency;
}

void name_place(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const Part part = conclusion.part;
  // An edited report may have no node at all.
  if (fabric.nodes.empty()) return;
  const PortId port = conclusion.port != no_port ? conclusion.port : conclusion.peer;
  const Inventory& node = fabric.nodes[conclusion.port != no_port ? fabric.node_of(port) : conclusion.node];
  if (!is_shared(part)) finding.node = node.name;
  if (!conclusion.switches.empty()) finding.switch_name = fabric.switches.name(conclusion.switches.front());
  if (part != Part::nic && part != Part::link && part != Part::rail) return;
  const Nic& nic = fabric.ports[port].nic();
  // Names shift when a card drops out, and that of a missing one may now be a healthy NIC's.
  const auto has_its_name = [&](const InventoryNic& entry) { return entry.nic.name == nic.name; };
  if (conclusion.port == no_port && std::any_of(node.nics.begin(), node.nics.end(), has_its_name)) {
    finding.kind = FindingKind::node;
    return;
  }
  finding.device = nic.name;
  finding.port = nic.port;
  if (const auto& place = fabric.ports[port].entry->switch_port;
      place && part == Part::nic && conclusion.port != no_port) {
    finding.switch_name = place->switches.back();
    finding.switch_port = place->port;
    finding.switch_port_name = place->name;
  }
  if (part != Part::link) return;
  const Nic& peer = fabric.ports[conclusion.peer].nic();
  finding.peer = PortName{fabric.nodes[fabric.node_of(conclusion.peer)].name, peer.name, peer.port};
}

// The counters that moved during the result, and how the NIC differs from its counterparts.
void corroborate(const fabric::Fabric& fabric, const Shortfall& shortfall, PortId port, Finding& finding) {
  const auto add = [&](const std::string& fact) { finding.evidence.push_back(fabric.label(port) + ": " + fact); };
  const Trial& trial = fabric.run.trials[shortfall.trial];
  const bool serves = trial.measurement.server == fabric.ports[port].ref;
  const EndFacts& facts = serves ? trial.outcome.server : trial.outcome.client;
  for (const auto& [name, count] : facts.counters) {
    const node::CounterMeaning meaning = node::counter_meaning(name);
    if (!node::tells_of_trouble(meaning.kind)) continue;
    add(fmt::format("{} rose by {} ({})", name, count, meaning.explanation));
  }
  if (facts.foreign_gbps) add("other traffic took " + rate_text(*facts.foreign_gbps));
  for (const Cause oddity : fabric::oddities_of(fabric, port))
    add(inventory_reason(fabric, {.cause = oddity, .port = port}));
  const Nic* usual = fabric.peer_group_of(port).usual_firmware;
  const std::string& firmware = fabric.ports[port].nic().firmware;
  if (usual != nullptr && firmware != usual->firmware) {
    add(fmt::format("its firmware is {} where its counterparts have {}", firmware, usual->firmware));
  }
}

// What a ticket needs, for each card or cable that may have to be replaced.
void identify_cards(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  if (conclusion.part != Part::nic && conclusion.part != Part::link) return;
  if (conclusion.severity != Severity::fault && conclusion.cause != Cause::degraded_pcie) return;
  for (const PortId port : {conclusion.port, conclusion.part == Part::link ? conclusion.peer : no_port}) {
    if (port == no_port) continue;
    if (const auto& place = fabric.ports[port].entry->switch_port) {
      finding.evidence.push_back(fmt::format("{}: its cable goes to port {} of {}", fabric.label(port),
                                             place->name.value_or(std::to_string(place->port.value_or(0))),
                                             place->switches.back()));
    }
    if (!fabric.ports[port].nic().card) continue;
    finding.evidence.push_back(fabric.label(port) + ": its card is " + node::describe_card(fabric.ports[port].nic()));
  }
}

// For a part that stands for several NICs or links, of which `own` describes one.
std::string larger_part_reason(const fabric::Fabric& fabric, const Conclusion& conclusion, const std::string& own) {
  const std::size_t count = conclusion.members.size();
  const std::string example = fmt::format("for {}, {}", fabric.label(conclusion.port), own);
  const std::size_t links = conclusion.link_count;
  switch (conclusion.part) {
    case Part::node:
      return fmt::format("all {} of its NICs fail alike; {}", count, example);
    case Part::leaf:
      return fmt::format("every NIC under it fails on a rail, {} in all, on {}; {}", count,
                         nodes_of(fabric, conclusion.members), example);
    case Part::core:
      return fmt::format("all {} paths between the switches below it are bad{}; {}", links,
                         conclusion.severity == Severity::fault ? "" : ", which may be by design", example);
    case Part::leaf_pair:
      return fmt::format("{} paths between it and {} are bad, while both reach other leaves; {}", links,
                         conclusion.switches.size() > 1 ? fabric.switches.name(conclusion.switches[1])
                                                        : "the leaf of " + nodes_of(fabric, conclusion.far_members),
                         example);
    case Part::uplinks:
      return fmt::format("{} paths through its uplinks are bad, while the NICs at their ends are good{}; {}", links,
                         conclusion.switches.size() < 2
                             ? ""
                             : "; the same paths pass " + fabric.switches.name(conclusion.switches[1]) +
                                   ", and the evidence cannot tell which is at fault",
                         example);
    default:
      return fmt::format("no link {} does better than that of {} to {}: {}",
                         conclusion.part == Part::rail ? "of this rail" : "of any rail", fabric.label(conclusion.port),
                         fabric.label(conclusion.peer), own);
  }
}

}  // namespace

std::string nodes_of(const fabric::Fabric& fabric, const std::vector<PortId>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortId port : ports) names.push_back(fabric.nodes[fabric.node_of(port)].name);
  return fold_hostlist(std::move(names));
}

Finding describe_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  if (conclusion.nccl) return describe_nccl_conclusion(fabric, conclusion);
  if (conclusion.difference) return describe_difference(fabric, *conclusion.difference);
  Finding finding{kind_of(conclusion.part), code_of(fabric, conclusion)};
  name_place(fabric, conclusion, finding);
  // A switch without a name is known by the nodes whose traffic crosses it.
  if (finding.kind == FindingKind::network_switch && !finding.switch_name)
    finding.nodes = nodes_of(fabric, conclusion.members);
  if (conclusion.part == Part::path || conclusion.part == Part::spine) {
    finding.nodes = nodes_of(fabric, conclusion.members);
    finding.direction = conclusion.direction;
    finding.hops = conclusion.hops;
    finding.reason = path_reason(fabric, conclusion);
    return finding;
  }
  if (!conclusion.spells.empty()) {
    finding.at_s = std::round(conclusion.spells.front().at_s * 100) / 100;
    finding.for_s = std::round(conclusion.spells.front().for_s * 100) / 100;
  }
  if (traits_of(conclusion.cause).of_events) {
    finding.reason = event_reason(fabric, conclusion);
    if (conclusion.part == Part::node) finding.reason = larger_part_reason(fabric, conclusion, finding.reason);
    if (is_shared(conclusion.part)) finding.nodes = nodes_of(fabric, conclusion.members);
    identify_cards(fabric, conclusion, finding);
    return finding;
  }
  finding.direction = conclusion.direction;
  const bool from_results = conclusion.shortfall.has_value();
  finding.reason = from_results ? result_reason(fabric, conclusion) : inventory_reason(fabric, conclusion);
  const bool speaks_for_itself = conclusion.cause == Cause::not_run ||
                                 (!from_results && (conclusion.part == Part::rail || conclusion.part == Part::fabric));
  if (!conclusion.members.empty() && !speaks_for_itself) {
    finding.reason = larger_part_reason(fabric, conclusion, finding.reason);
  }
  identify_cards(fabric, conclusion, finding);
  if (!from_results || conclusion.cause == Cause::not_run || conclusion.part == Part::fabric) return finding;
  corroborate(fabric, *conclusion.shortfall, conclusion.port, finding);
  if (conclusion.part == Part::link) corroborate(fabric, *conclusion.shortfall, conclusion.peer, finding);
  return finding;
}

std::vector<Finding> describe_conclusions(const fabric::Fabric& fabric, const std::vector<Conclusion>& all,
                                          bool faults) {
  std::vector<const Conclusion*> chosen;
  for (const Conclusion& each : all) {
    if ((each.severity == Severity::fault) == faults) chosen.push_back(&each);
  }
  // Then the larger parts; then by node.
  const auto rank = [](const Conclusion* each) {
    return std::tuple(each->severity, !is_shared(each->part), each->port + 1);
  };
  std::stable_sort(chosen.begin(), chosen.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
  std::vector<Finding> findings;
  findings.reserve(chosen.size());
  for (const Conclusion* each : chosen) findings.push_back(describe_conclusion(fabric, *each));
  return findings;
}

}  // namespace rdma_probe::report
