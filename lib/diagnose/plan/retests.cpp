#include <unordered_set>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

using judge::HalfId;
using judge::port_of;

// Retests that need the same uplinks take turns. Those that find no turn wait for the judge's next look.
constexpr std::size_t most_turns = 8;
// Where the switches are unknown, peers beyond so many places may well lie behind an uplink that other retests use.
constexpr std::uint32_t near_places = 4;

// Why one peer is worse than another for a retest, the weightiest first.
struct Drawbacks {
  bool no_witness = false;  // it is not known to do better, although a good result would still clear both
  bool slower_kind = false;
  bool same_again = false;  // it is the only peer that the suspect has had
  bool far = false;
  bool wrong_side = false;  // a suspect at the edge of an unknown leaf must look both ways in turn
  std::uint32_t uses = 0;
  std::uint32_t load = 0;  // retests planned on its node
  std::uint32_t places_away = 0;

  friend auto operator<=>(const Drawbacks&, const Drawbacks&) = default;
};

// Rounds in which no two measurements share a known uplink.
class QuietRounds {
 public:
  explicit QuietRounds(const Fabric& fabric) : fabric_(fabric), turns_taken_(fabric.switches.size()) {}

  void add(const Link& link, const Measurement& measurement) {
    const std::vector<fabric::SwitchId> uplinks = fabric_.uplinks_of(link);
    std::size_t turn = 0;
    for (const fabric::SwitchId id : uplinks) turn = std::max(turn, turns_taken_[id]);
    if (turn == most_turns) return;
    for (const fabric::SwitchId id : uplinks) turns_taken_[id] = turn + 1;
    rounds.resize(std::max(rounds.size(), turn + 1), {.max_concurrent = fabric_.max_concurrent()});
    rounds[turn].measurements.push_back(measurement);
  }

  std::vector<Round> rounds;

 private:
  const Fabric& fabric_;
  std::vector<std::size_t> turns_taken_;
};

// Answers the questions about one series.
class Retests {
 public:
  Retests(const Situation& now, const judge::Questions& questions, QuietRounds& quiet, std::vector<Round>& loads)
      : now_(now),
        fabric_(now.fabric),
        questions_(questions),
        series_(now.flows.series()[questions.series]),
        quiet_(quiet),
        loads_(loads),
        load_on_node_(fabric_.nodes.size()) {}

  void plan() {
    for (const judge::Flow& flow : questions_.outliers) repeat(flow);
    // Cases that have come far go first, so that some are settled while others wait for an uplink.
    std::vector<judge::Questions::Suspect> suspects = questions_.suspects;
    std::stable_sort(suspects.begin(), suspects.end(), [](auto a, auto b) { return a.retests > b.retests; });
    for (const judge::Flow& flow : questions_.links) add(flow.from, flow.to, &now_.evidence.trials[flow.trial]);
    // The ends of a poor link can be cleared only with other peers.
    covered_.clear();
    for (const auto& suspect : suspects) {
      if (!covered_.contains(suspect.half)) retest(suspect);
    }
    if (covered_.empty() && questions_.links.empty()) return;
    for (const judge::Flow& flow : questions_.controls) {
      add(flow.from, flow.to);
      // A new configuration needs two good results for its baseline.
      if (measurement(flow.from, flow.to).qps != series_.example.qps)
        add(port_of(flow.to) * 2, series_.opposite(0, port_of(flow.from)));
    }
  }

 private:
  Measurement measurement(HalfId from, HalfId to) const {
    const bool raised = series_.metric == Metric::bandwidth && !questions_.expected.empty();
    const double expected_gbps = raised ? questions_.expected[fabric_.ports[port_of(from)].peer_group] : 0;
    Measurement made = now_.workload.retest(series_.link_of(from, to), series_.example, expected_gbps);
    made.counts_losses = series_.metric == Metric::loss;
    return made;
  }

  // A link is retested on the flows that it had, since new ones would pass or fail by the luck of their paths.
  void add(HalfId from, HalfId to, const Trial* repeated = nullptr) {
    Measurement made = measurement(from, to);
    if (repeated != nullptr) {
      made.flows = repeated->outcome.flows;
      made.client_listens = repeated->measurement.client_listens;
    }
    quiet_.add(series_.link_of(from, to), made);
    for (const HalfId half : {from, to}) {
      covered_.insert(half);
      ++load_on_node_[fabric_.node_of(port_of(half))];
    }
  }

  void repeat(const judge::Flow& flow) {
    const Link link = series_.link_of(flow.from, flow.to);
    Measurement again = now_.evidence.trials[flow.trial].measurement;
    again.purpose = Purpose::baseline;
    again.duplex = false;
    if (now_.flows.lost(link)) return;
    if (!again.shares_nic) return quiet_.add(link, again);
    const bool served = again.server == fabric_.ports[link.server].ref;
    load_with_both_peers(fabric_, link.server, served ? Side::client : Side::server, again, loads_);
  }

  void retest(const judge::Questions::Suspect& suspect) {
    const HalfId half = suspect.half;
    const PortId peer = choose_peer(suspect);
    if (peer == no_port) return;
    const HalfId other = series_.opposite(half, peer);
    const HalfId from = judge::receives(half) ? other : half;
    const HalfId to = judge::receives(half) ? half : other;
    add(from, to);
    // Among three NICs, two slow ones leave no good link. Only both at once can show what the third can do.
    const bool among_three = is_triangle(now_, fabric_.rail_of(peer)) && fabric_.on_one_rail({port_of(half), peer});
    const bool slow = series_.metric == Metric::bandwidth && questions_.standing[half] > 0;
    if (!among_three || !slow || is_witness(other, half) || suspect.retests == 0 || suspect.retests > 2) return;
    if (!loaded_rails_.insert(fabric_.ports[peer].rail).second) return;
    for (const PortId port : fabric_.rail_of(peer).ports) {
      for (const Side side : both_sides) load_with_both_peers(fabric_, port, side, measurement(from, to), loads_);
    }
  }

  bool is_witness(HalfId other, HalfId half) const {
    const float standing = questions_.standing[other];
    return standing >= 1 || standing * now_.evidence.policy.slow_link_share > questions_.standing[half];
  }

  // After a NIC that works has failed to reach it, it keeps to those that it has reached.
  bool keeps_to_known_peers(PortId port) const {
    const std::vector<std::uint32_t>& links = now_.flows.links_of(port);
    return std::any_of(links.begin(), links.end(), [&](std::uint32_t index) {
      const judge::LinkRecord& record = now_.flows.links()[index];
      return record.failed() && now_.flows.works(record.link.other(port));
    });
  }

  Drawbacks drawbacks_of(PortId peer, const judge::Questions::Suspect& suspect, const judge::LinkRecord* known) const {
    const HalfId half = suspect.half;
    // Where most NICs are suspects, they were held back together. They first try each other, two at a time.
    const bool needs_witness = suspect.retests > 0 || questions_.suspects.size() <= fabric_.ports.size();
    const PortId port = port_of(half);
    const auto [low, high] = std::minmax(fabric_.ports[port].place, fabric_.ports[peer].place);
    const bool unknown_switches = fabric_.switches.size() == 1 && fabric_.rail_of(port).ports.size() > 2 * near_places;
    return {.no_witness = needs_witness && !is_witness(series_.opposite(half, peer), half),
            .slower_kind = fabric_.peer_group_of(peer).line_gbps < fabric_.peer_group_of(port).line_gbps,
            .same_again = known != nullptr && now_.flows.links_of(port).size() < 2,
            .far = unknown_switches ? high - low > near_places : fabric_.leaf_of(peer) != fabric_.leaf_of(port),
            .wrong_side = unknown_switches && (peer > port) != (suspect.retests % 2 == 0),
            .uses = known != nullptr ? known->uses : 0,
            .load = load_on_node_[fabric_.node_of(peer)],
            .places_away = high - low};
  }

  PortId choose_peer(const judge::Questions::Suspect& suspect) const {
    const HalfId half = suspect.half;
    const PortId port = port_of(half);
    const bool only_known = keeps_to_known_peers(port);
    PortId chosen = no_port;
    Drawbacks least;
    std::uint32_t seen = 0;
    const auto consider = [&](PortId peer) {
      const HalfId other = series_.opposite(half, peer);
      if (questions_.standing[other] < 0 || now_.flows.lost(peer)) return false;
      if (++seen > 2 * near_places && chosen != no_port && !is_witness(other, half)) return false;
      const judge::LinkRecord* known = now_.flows.find({port, peer});
      if (known != nullptr ? !known->reached : only_known) return false;
      const Drawbacks found = drawbacks_of(peer, suspect, known);
      if (chosen == no_port || found < least) chosen = peer, least = found;
      return seen >= 2 * near_places && !least.no_witness && (!least.far || fabric_.switches.size() == 1);
    };
    if (!fabric_.coverage.across_rails) visit_rail_mates(fabric_, port, consider);
    for (const std::uint32_t index : now_.flows.links_of(port)) {
      const PortId peer = now_.flows.links()[index].link.other(port);
      if ((peer != port || fabric_.single_node()) && consider(peer)) break;
    }
    if (chosen == no_port || !least.no_witness || fabric_.single_node()) return chosen;
    // With no witness on its rail, its peer's other NICs may serve.
    for (const PortId peer : fabric_.ports_of[fabric_.node_of(chosen)]) {
      if (fabric_.may_share_network({port, peer}) && is_witness(series_.opposite(half, peer), half)) consider(peer);
    }
    return chosen;
  }

  const Situation& now_;
  const Fabric& fabric_;
  const judge::Questions& questions_;
  const judge::Series& series_;
  QuietRounds& quiet_;
  std::vector<Round>& loads_;
  std::vector<std::uint32_t> load_on_node_;
  std::unordered_set<HalfId> covered_;
  std::unordered_set<std::uint32_t> loaded_rails_;
};

}  // namespace

std::vector<Round> retests(const Situation& now) {
  QuietRounds quiet(now.fabric);
  std::vector<Round> loads;
  for (const judge::Questions& questions : now.diagnosis.questions) {
    if (questions.series > 0) Retests(now, questions, quiet, loads).plan();
  }
  if (const std::vector<Measurement> sweeps = sweeps_of_poor_links(now); !sweeps.empty()) {
    quiet.rounds.resize(std::max<std::size_t>(quiet.rounds.size(), 1), {.max_concurrent = now.fabric.max_concurrent()});
    std::vector<Measurement>& first = quiet.rounds.front().measurements;
    first.insert(first.begin(), sweeps.begin(), sweeps.end());
  }
  quiet.rounds.insert(quiet.rounds.end(), loads.begin(), loads.end());
  return std::move(quiet.rounds);
}

}  // namespace rdma_probe::plan
