#include "scenario_score.hpp"

#include <fmt/format.h>

#include "report/standing.hpp"

namespace rdma_probe::plan {
namespace {

using Nodes = std::set<std::uint32_t>;

// How well a finding describes a fault.
enum class Fit : std::uint8_t { none, vague, exact };

std::string describe(const Fault& fault) {
  return fmt::format("{} {} {}/{} on rail {}, {} {:.2f}", name_of(fault.harm), name_of(fault.place), fault.at,
                     fault.other, fault.rail, name_of(fault.direction), fault.size);
}

class Scorer {
 public:
  Scorer(const Scenario& scenario, Stage stage, const RunRecord& report)
      : scenario_(scenario), stage_(stage), report_(report), named_(report) {
    for (std::uint32_t node = 0; node < scenario.nodes; ++node) all_.insert(node);
  }

  bool is_measurable(const Fault& fault) const {
    const auto hides = [&](const Fault& other) { return &other != &fault && is_hidden_by(fault, other); };
    if (std::any_of(scenario_.faults.begin(), scenario_.faults.end(), hides)) return false;
    if (fault.place == Place::link && !was_used(fault)) return false;
    if (fault.harm != Harm::dead && is_beside_traffic(fault)) return false;
    if (fault.place >= Place::cable && fault.place != Place::leaf && fault.place != Place::rail)
      return joins_working_leaves(fault);
    // Without a peer on its own leaf, a late NIC looks like a queue on the uplinks.
    if (fault.harm == Harm::late && scenario_.leaves() > 1 && nodes_of_leaf(scenario_.leaf_of(fault.at)).size() == 1 &&
        (scenario_.mapped || scenario_.spines > 0))
      return false;
    // Over TCP, a policer too makes every link lose packets.
    if (fault.harm == Harm::lossy && scenario_.tcp && (sound_nodes(fault.rail).empty() || !has_any_sound_link()))
      return false;
    // A share of the rate needs something better to be compared with, and so does a delay.
    const bool needs_a_yardstick = fault.harm == Harm::late || (fault.harm == Harm::slow && scenario_.tcp);
    return !needs_a_yardstick || sound_nodes(fault.rail).size() >= 2;
  }

  Fit fit(const Finding& finding, const Fault& fault) const {
    const std::uint32_t node = named_.node(finding.node.value_or("")).value_or(0);
    const std::uint32_t rail = finding.device ? rail_of(*finding.device) : fault.rail;
    if (finding.kind == FindingKind::nic) return fit_of_nic(node, rail, fault);
    if (finding.kind == FindingKind::node) {
      for (std::uint32_t each = 0; each < scenario_.rails; ++each) {
        if (best_of([&](const Fault& any) { return fit_of_nic(node, each, any); }) == Fit::none) return Fit::none;
      }
      return fit_of_nic(node, fault.rail, fault);
    }
    if (finding.kind == FindingKind::link) {
      if (fault.harm == Harm::late || (fault.harm == Harm::slow && finding.code == Cause::unreachable))
        return Fit::none;
      const PortName peer = finding.peer.value_or(PortName{});
      return fit_of_link({node, rail}, {named_.node(peer.node).value_or(0), rail_of(peer.device)}, fault);
    }
    if (finding.kind == FindingKind::rail || finding.kind == FindingKind::fabric) {
      const bool on_it = rail == fault.rail || fault.place == Place::node;
      return on_it && !has_sound_link(rail) ? Fit::exact : Fit::none;
    }
    return fit_of_switches(finding, fault);
  }

  bool is_true(const Finding& finding) const {
    return best_of([&](const Fault& fault) { return fit(finding, fault); }) != Fit::none;
  }

  bool is_bad_address(const std::string& hop) const {
    const std::uint32_t leaf_offset = stage_ == Stage::lab ? 101 : 0;
    const std::uint32_t spine_offset = stage_ == Stage::lab ? 1 : 0;
    return std::any_of(scenario_.faults.begin(), scenario_.faults.end(), [&](const Fault& fault) {
      for (std::uint32_t leaf = 0; leaf < scenario_.leaves(); ++leaf) {
        const bool harmed = fault.place == Place::spine || (fault.place == Place::cable && fault.at == leaf);
        if (harmed && hop.starts_with(fmt::format("10.{}.{}.", leaf + leaf_offset, fault.other + spine_offset)))
          return true;
      }
      return false;
    });
  }

  bool is_avoided(const Fault& fault) const {
    Nodes kept;
    Nodes leaves;
    for (const std::uint32_t node : all_) {
      if (report_.nodes[node].standing == NicStatus::bad) continue;
      kept.insert(node);
      leaves.insert(scenario_.leaf_of(node));
    }
    if (kept.size() < 2 || kept == all_) return true;
    switch (fault.place) {
      case Place::nic:
      case Place::node:
        return !kept.contains(fault.at);
      case Place::link:
        return !kept.contains(fault.at) || !kept.contains(fault.other);
      case Place::leaf:
        return !leaves.contains(fault.at);
      case Place::leaf_pair:
        return !leaves.contains(fault.at) || !leaves.contains(fault.other);
      case Place::rail:
        return false;
      default:
        return leaves.size() == 1 || (fault.place != Place::spine && !leaves.contains(fault.at));
    }
  }

 private:
  template <class FitOf>
  Fit best_of(const FitOf& fit_of) const {
    Fit best = Fit::none;
    for (const Fault& fault : scenario_.faults) best = std::max(best, fit_of(fault));
    return best;
  }
  std::uint32_t rail_of(const std::string& device) const { return device.back() - (stage_ == Stage::lab ? '1' : '0'); }

  Nodes nodes_of_leaf(std::uint32_t leaf) const {
    Nodes nodes;
    for (const std::uint32_t node : all_) {
      if (scenario_.leaf_of(node) == leaf) nodes.insert(node);
    }
    return nodes;
  }
  bool harms_nic(const Fault& fault, std::uint32_t node, std::uint32_t rail) const {
    if (fault.place == Place::node) return fault.at == node;
    return fault.rail == rail && (fault.place == Place::rail || (fault.place == Place::nic && fault.at == node) ||
                                  (fault.place == Place::leaf && fault.at == scenario_.leaf_of(node)));
  }
  // Of a fault that spoils every flow between them, alone or with the other spines' cables.
  bool lies_between(const Fault& fault, std::uint32_t node, std::uint32_t peer, std::uint32_t rail) const {
    const Nodes leaves{scenario_.leaf_of(node), scenario_.leaf_of(peer)};
    if (fault.rail != rail) return false;
    if (fault.place == Place::link) return Nodes{node, peer} == Nodes{fault.at, fault.other};
    if (fault.place == Place::leaf_pair) return leaves == Nodes{fault.at, fault.other};
    if (leaves.size() == 1) return false;
    const auto blocks = [&](const Fault& any) {
      return any.rail == rail && (any.harm == Harm::dead || any.harm == Harm::small_mtu) &&
             (any.place == Place::spine || (any.place == Place::cable && leaves.contains(any.at)));
    };
    std::set<std::uint32_t> blocked_spines;
    for (const Fault& any : scenario_.faults) {
      if (blocks(any)) blocked_spines.insert(any.other);
    }
    return (fault.place == Place::uplinks && leaves.contains(fault.at)) ||
           (blocks(fault) && blocked_spines.size() == scenario_.spines);
  }
  Nodes sound_nodes(std::uint32_t rail, bool only_dead_count = false) const {
    Nodes nodes = all_;
    for (const Fault& fault : scenario_.faults) {
      if (only_dead_count && fault.harm != Harm::dead) continue;
      std::erase_if(nodes, [&](std::uint32_t node) { return harms_nic(fault, node, rail); });
    }
    return nodes;
  }
  bool is_sound_link(std::uint32_t node, std::uint32_t peer, std::uint32_t rail, const Fault* but = nullptr) const {
    return node != peer && std::none_of(scenario_.faults.begin(), scenario_.faults.end(), [&](const Fault& fault) {
             return &fault != but && (harms_nic(fault, node, rail) || harms_nic(fault, peer, rail) ||
                                      lies_between(fault, node, peer, rail));
           });
  }
  // The nodes with which this one would do well, were it not for one fault.
  std::size_t count_witnesses(std::uint32_t node, std::uint32_t rail, const Fault* but) const {
    return std::count_if(all_.begin(), all_.end(), [&](auto peer) { return is_sound_link(node, peer, rail, but); });
  }
  bool has_sound_link(std::uint32_t rail) const {
    return std::any_of(all_.begin(), all_.end(), [&](auto node) { return count_witnesses(node, rail, nullptr) > 0; });
  }

  bool has_any_sound_link() const {
    for (std::uint32_t rail = 0; rail < scenario_.rails; ++rail) {
      if (has_sound_link(rail)) return true;
    }
    return false;
  }

  // A dead part hides whatever lies behind it, and one NIC gets one finding.
  bool is_hidden_by(const Fault& fault, const Fault& other) const {
    const bool same_rail = other.rail == fault.rail;
    const bool has_no_link =
        scenario_.nodes == 2 && same_rail && other.place == Place::link && other.harm == Harm::dead;
    if (fault.place == Place::nic) return has_no_link || harms_nic(other, fault.at, fault.rail);
    if (fault.place == Place::node)
      return scenario_.rails == 1 && harms_nic(other, fault.at, 0) && other.harm == Harm::dead;
    if (fault.place == Place::link) {
      return harms_nic(other, fault.at, fault.rail) || harms_nic(other, fault.other, fault.rail) ||
             lies_between(other, fault.at, fault.other, fault.rail);
    }
    if (!same_rail || fault.place == Place::rail) return false;
    if (other.place == Place::rail) return true;
    if (other.place == Place::spine) return fault.place == Place::cable && fault.other == other.other;
    const bool cuts_a_leaf_off =
        other.place == Place::leaf || (other.place == Place::uplinks && fault.place != Place::leaf);
    return cuts_a_leaf_off && fault.place != Place::spine &&
           (other.at == fault.at || (fault.place == Place::leaf_pair && other.at == fault.other));
  }
  bool was_used(const Fault& link) const {
    const auto uses_it = [&](const Trial& trial) {
      const Measurement& made = trial.measurement;
      const bool forth = made.client.node == link.at && made.server.node == link.other;
      const bool back = made.client.node == link.other && made.server.node == link.at;
      if (rail_of(report_.nic(made.client).name) != link.rail || made.client.nic != made.server.nic) return false;
      if (link.harm == Harm::dead) return forth || back;
      return is_primary(trial) && trial.outcome.bandwidth_gbps &&
             ((forth && link.direction != Direction::receive) || (back && link.direction != Direction::send));
    };
    return std::any_of(report_.trials.begin(), report_.trials.end(), uses_it) ||
           std::any_of(report_.checks.begin(), report_.checks.end(), uses_it);
  }
  bool is_beside_traffic(const Fault& fault) const {
    if (fault.rail != 0 && fault.place != Place::node) return false;
    if (fault.place == Place::cable)
      return scenario_.busy_leaf == fault.at || (scenario_.busy_leaf && scenario_.leaves() == 2);
    const auto is_busy = [&](std::uint32_t node) { return scenario_.busy_node == node; };
    const auto leaf_is_busy = [&](std::uint32_t node) { return scenario_.busy_leaf == scenario_.leaf_of(node); };
    if (fault.place == Place::link)
      return is_busy(fault.at) || is_busy(fault.other) || leaf_is_busy(fault.at) != leaf_is_busy(fault.other);
    return is_busy(fault.at) || (leaf_is_busy(fault.at) && nodes_of_leaf(scenario_.leaf_of(fault.at)).size() == 1);
  }
  bool joins_working_leaves(const Fault& fault) const {
    const Nodes alive = sound_nodes(fault.rail, true);
    for (const std::uint32_t node : alive) {
      if (fault.place != Place::spine && scenario_.leaf_of(node) != fault.at) continue;
      for (const std::uint32_t peer : alive) {
        const std::uint32_t leaf = scenario_.leaf_of(peer);
        const bool across = fault.place == Place::leaf_pair ? leaf == fault.other : leaf != scenario_.leaf_of(node);
        if (across && is_sound_link(node, peer, fault.rail, &fault)) return true;
      }
    }
    return false;
  }

  // Nothing tells a NIC that reaches no peer from a dead one, or a dead leaf from its NICs where the job has few of
  // them or no map.
  Fit fit_of_nic(std::uint32_t node, std::uint32_t rail, const Fault& fault) const {
    if (fault.place >= Place::link && fault.place != Place::leaf && fault.place != Place::rail) {
      const auto cuts_off = [&](std::uint32_t peer) { return lies_between(fault, node, peer, rail); };
      const bool alone = count_witnesses(node, rail, nullptr) == 0 && std::any_of(all_.begin(), all_.end(), cuts_off);
      return alone ? Fit::exact : Fit::none;
    }
    if (!harms_nic(fault, node, rail)) return Fit::none;
    const bool shows_as_a_switch =
        fault.place == Place::leaf && scenario_.mapped && nodes_of_leaf(fault.at).size() >= 4;
    return shows_as_a_switch || fault.place == Place::rail ? Fit::vague : Fit::exact;
  }

  // It takes two good peers to tell a NIC from its links, and two links to tell a switch from one.
  Fit fit_of_link(NicRef one, NicRef other, const Fault& fault) const {
    const auto [node, peer] = std::pair(one.node, other.node);
    if (lies_between(fault, node, peer, one.nic)) {
      const bool is_all =
          nodes_of_leaf(scenario_.leaf_of(node)).size() * nodes_of_leaf(scenario_.leaf_of(peer)).size() == 1;
      return fault.place == Place::link || is_all || scenario_.nodes <= 3 ? Fit::exact : Fit::vague;
    }
    for (const auto [end, rail] : {one, other}) {
      if (harms_nic(fault, end, rail))
        return count_witnesses(end, rail, &fault) < 2 || scenario_.nodes < 3 ? Fit::exact : Fit::vague;
    }
    return Fit::none;
  }

  Fit fit_of_switches(const Finding& finding, const Fault& fault) const {
    const std::vector<std::uint32_t> listed = report::nodes_crossing(named_, finding);
    Nodes nodes(listed.begin(), listed.end());
    const std::string name = finding.switch_name.value_or("");
    if (nodes.empty())
      nodes =
          name.starts_with("leaf") ? nodes_of_leaf(std::stoul(name.substr(4)) - (stage_ == Stage::lab ? 1 : 0)) : all_;
    const Nodes alive = sound_nodes(fault.rail, true);
    const auto without_dead = [&](Nodes some) {
      std::erase_if(some, [&](std::uint32_t node) { return !alive.contains(node); });
      return some;
    };
    const auto fit_of_leaf = [&](std::uint32_t leaf) {
      const Nodes own = without_dead(nodes_of_leaf(leaf));
      if (nodes == nodes_of_leaf(leaf) || (!own.empty() && without_dead(nodes) == own)) return Fit::exact;
      if (std::includes(own.begin(), own.end(), nodes.begin(), nodes.end())) return Fit::vague;
      if (!std::includes(nodes.begin(), nodes.end(), own.begin(), own.end()) || own.empty()) return Fit::none;
      return count_leaves_in_reach(fault) <= 2 ? Fit::exact : Fit::vague;
    };
    if (fault.place <= Place::link || fault.place == Place::rail) return Fit::none;
    const bool right_code = fault.harm == Harm::dead ? finding.code == Cause::unreachable
                            : fault.harm == Harm::small_mtu
                                ? finding.code == Cause::small_mtu
                                : finding.code == Cause::slow || finding.code == Cause::lossy;
    // A measurement breaks down if any of its flows meets a dead cable or a small MTU.
    if (!right_code && finding.code != Cause::broken) return Fit::none;
    if (fault.place == Place::spine) return without_dead(nodes) == alive ? Fit::exact : Fit::vague;
    const Fit fit = fault.place == Place::leaf_pair ? std::max(fit_of_leaf(fault.at), fit_of_leaf(fault.other))
                                                    : fit_of_leaf(fault.at);
    // Between two leaves, the uplinks of either are the same part.
    if (fit == Fit::none && fault.place == Place::uplinks && count_leaves_in_reach(fault) <= 2) return Fit::exact;
    return !right_code || (fault.harm == Harm::slow && finding.code != Cause::slow) ? std::min(fit, Fit::vague) : fit;
  }
  std::size_t count_leaves_in_reach(const Fault& fault) const {
    Nodes leaves{fault.at};
    for (const std::uint32_t node : nodes_of_leaf(fault.at)) {
      for (const std::uint32_t peer : all_) {
        if (is_sound_link(node, peer, fault.rail, &fault)) leaves.insert(scenario_.leaf_of(peer));
      }
    }
    return leaves.size();
  }

  const Scenario& scenario_;
  Stage stage_;
  const RunRecord& report_;
  NamedNics named_;
  Nodes all_;
};

}  // namespace

void score_report(const Scenario& scenario, Stage stage, const RunRecord& report, ScenarioScore& score) {
  const Scorer scorer(scenario, stage, report);
  std::set<const std::uint32_t*> counted;
  const auto complain = [&](std::uint32_t* count, std::string_view what, const std::string& about) {
    if (count != nullptr && counted.insert(count).second) ++*count;
    score.complaints.push_back(fmt::format("seed {}: {}: {}", scenario.seed, what, about));
  };
  ++score.scenarios;
  score.time_s += report.elapsed_s;
  for (const Finding& finding : report.findings) {
    if (!scorer.is_true(finding)) complain(&score.good_part_named, "a good part is named", summaries({finding})[0]);
    for (const std::string& hop : finding.hops.value_or(std::vector<std::string>())) {
      if (!scorer.is_bad_address(hop)) complain(&score.wrong_hop, "a hop is of a healthy cable", hop);
    }
  }
  for (const Fault& fault : scenario.faults) {
    Fit best = Fit::none;
    for (const Finding& finding : report.findings) best = std::max(best, scorer.fit(finding, fault));
    const bool measurable = scorer.is_measurable(fault);
    ++(measurable ? score.measurable : score.not_measurable);
    if (!measurable) continue;
    score.named += best != Fit::none ? 1 : 0;
    score.named_exactly += best == Fit::exact ? 1 : 0;
    if (best != Fit::exact) complain(nullptr, best == Fit::none ? "missed" : "named vaguely", describe(fault));
    if (best != Fit::none && !scorer.is_avoided(fault)) complain(&score.wrong_exclude, "not avoided", describe(fault));
    if (report.verdict == Verdict::healthy) complain(&score.falsely_healthy, "healthy", describe(fault));
  }
  if (!scenario.faults.empty() || scenario.has_traffic()) return;
  ++score.quiet;
  score.quiet_with_a_finding += report.verdict == Verdict::faulty ? 1 : 0;
  if (report.verdict == Verdict::untested)
    complain(&score.quiet_untested, "untested", summaries(report.warnings).at(0));
}

}  // namespace rdma_probe::plan
