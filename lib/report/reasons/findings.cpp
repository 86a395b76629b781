#include "report/reasons/reasons.hpp"

#include <fmt/format.h>

#include <cmath>

#include "node/cards.hpp"
#include "node/selection.hpp"
#include "report/clock.hpp"
#include "report/sections.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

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

// Other traffic during the result, and how the NIC differs from similar ones.
void corroborate(const fabric::Fabric& fabric, const Shortfall& shortfall, PortId port, Finding& finding) {
  const auto add = [&](const std::string& fact) { finding.evidence.push_back(fabric.label(port) + ": " + fact); };
  const Trial& trial = fabric.run.trials[shortfall.trial];
  const bool serves = trial.measurement.server == fabric.ports[port].ref;
  const EndFacts& facts = serves ? trial.outcome.server : trial.outcome.client;
  if (facts.foreign_gbps) add(fmt::format("Other traffic took {}.", rate_text(*facts.foreign_gbps)));
  for (const Cause oddity : fabric::oddities_of(fabric, port))
    add(inventory_words(fabric, {.cause = oddity, .port = port}).grounds.front());
  const Nic* usual = fabric.peer_group_of(port).usual_firmware;
  const std::string& firmware = fabric.ports[port].nic().firmware;
  if (usual != nullptr && firmware != usual->firmware)
    add(fmt::format("Its firmware is {}, against {} on similar NICs.", firmware, usual->firmware));
}

// What a ticket needs, for each card or cable that may have to be replaced.
void identify_cards(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  if (conclusion.part != Part::nic && conclusion.part != Part::link) return;
  if (conclusion.severity != Severity::fault && conclusion.cause != Cause::degraded_pcie) return;
  for (const PortId port : {conclusion.port, conclusion.part == Part::link ? conclusion.peer : no_port}) {
    if (port == no_port) continue;
    if (const auto& place = fabric.ports[port].entry->switch_port) {
      finding.evidence.push_back(fmt::format("{}: Its cable goes to port {} of {}.", fabric.label(port),
                                             place->name.value_or(std::to_string(place->port.value_or(0))),
                                             place->switches.back()));
    }
    if (!fabric.ports[port].nic().card) continue;
    finding.evidence.push_back(
        fmt::format("{}: Its card is {}.", fabric.label(port), node::describe_card(fabric.ports[port].nic())));
  }
}

// For a part that stands for several NICs or links. It has no next step where that of a member will do.
Words whole_part_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const std::size_t count = conclusion.members.size();
  const std::size_t links = conclusion.link_count;
  const std::string nic = fabric.label(conclusion.port);
  const std::string link =
      conclusion.peer == no_port ? nic : fmt::format("the link from {} to {}", nic, fabric.label(conclusion.peer));
  const auto example = [](const std::string& member) { return fmt::format("One example is {}.", member); };
  const std::string other = conclusion.switches.size() > 1 ? fabric.switches.name(conclusion.switches[1]) : "";
  switch (conclusion.part) {
    case Part::node:
      return {fmt::format("All {} of its NICs do badly in the same way.", count),
              {example(nic)},
              "Check what its NICs share: the driver, the host's settings and the kernel's log."};
    case Part::leaf:
      return {"Every NIC of a rail under it does badly.",
              {fmt::format("They are {} in all, on {}.", count, nodes_of(fabric, conclusion.members)), example(nic)},
              "Check the switch, its ports' settings and its log."};
    case Part::core:
      return {fmt::format("All {} paths between the switches below it are bad.", links),
              {conclusion.severity == Severity::fault ? "" : "That may be by design.", example(link)},
              "Check the switch, and the number and rate of its cables to those below."};
    case Part::leaf_pair:
      return {fmt::format("{} paths between it and {} are bad.", links,
                          other.empty() ? "the leaf of " + nodes_of(fabric, conclusion.far_members) : other),
              {"Both reach other leaves.", example(link)},
              "Check the routes and cables between the two leaves."};
    case Part::uplinks:
      return {
          fmt::format("{} paths through its uplinks are bad.", links),
          {"The NICs at their ends are good.",
           other.empty() ? "" : "The same paths pass " + other + ", and the evidence cannot tell which is at fault.",
           example(link)},
          "Check its uplinks."};
    default:
      const bool of_rail = conclusion.part == Part::rail;
      return {of_rail ? "No link of this rail does well." : "No link of any rail does well.",
              {fmt::format("None does better than {}.", link)},
              fmt::format("Check {} switches, and the settings that all the nodes share.",
                          of_rail ? "the rail's" : "the fabric's")};
  }
}

// `own` describes one of its members. Advice on a GPU's path, on a doubt or from an error holds for them all.
Words larger_part_words(const fabric::Fabric& fabric, const Conclusion& conclusion, const Words& own) {
  Words words = whole_part_words(fabric, conclusion);
  words.grounds.push_back(own.problem);
  words.grounds.insert(words.grounds.end(), own.grounds.begin(), own.grounds.end());
  const bool failed = conclusion.shortfall && conclusion.shortfall->score == 0;
  if (conclusion.cause != Cause::shortfall && !traits_of(conclusion.cause).of_events) {
    words.next_step = own.next_step;
  } else if (failed && kind_of(conclusion.part) != FindingKind::network_switch) {
    words.next_step += " " + own.next_step;
  }
  return words;
}

}  // namespace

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
    path_words(fabric, conclusion).enter_in(finding);
    return finding;
  }
  if (!conclusion.spells.empty()) {
    finding.at_s = std::round(conclusion.spells.front().at_s * 100) / 100;
    finding.at = timestamp_of(fabric.run.timeline, *finding.at_s);
    finding.for_s = std::round(conclusion.spells.front().for_s * 100) / 100;
  }
  if (traits_of(conclusion.cause).of_events) {
    const Words own = event_words(fabric, conclusion);
    (conclusion.part == Part::node ? larger_part_words(fabric, conclusion, own) : own).enter_in(finding);
    if (is_shared(conclusion.part)) finding.nodes = nodes_of(fabric, conclusion.members);
    identify_cards(fabric, conclusion, finding);
    return finding;
  }
  finding.direction = conclusion.direction;
  const bool from_results = conclusion.shortfall.has_value();
  const Words own = from_results ? result_words(fabric, conclusion) : inventory_words(fabric, conclusion);
  const bool speaks_for_itself = conclusion.cause == Cause::not_run ||
                                 (!from_results && (conclusion.part == Part::rail || conclusion.part == Part::fabric));
  (conclusion.members.empty() || speaks_for_itself ? own : larger_part_words(fabric, conclusion, own))
      .enter_in(finding);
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

void add_counter_evidence(RunRecord& run) {
  if (run.findings.empty() && run.warnings.empty()) return;
  const NamedNics named(run);
  const std::vector<MovedCounter> counters = moved_counters(run);
  for (std::vector<Finding>* list : {&run.findings, &run.warnings}) {
    for (Finding& finding : *list) {
      if (!finding.device) continue;
      std::vector<std::string> facts;
      for (const NicRef nic : nics_named_by(named, finding)) {
        for (const MovedCounter& counter : counters) {
          if (!counter.increases.contains(nic)) continue;
          facts.push_back(fmt::format("{}: {} rose by {} in all ({}).", nic_label(run, nic), counter.name,
                                      counter.increases.at(nic), counter.meaning));
        }
      }
      finding.evidence.insert(finding.evidence.begin(), facts.begin(), facts.end());
    }
  }
}

}  // namespace rdma_probe::report
