#include <map>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

using judge::HalfId;
using judge::port_of;

// Where the switches are unknown, peers beyond so many places may well lie behind an uplink that other retests use.
constexpr std::uint32_t near_places = 4;
// One good NIC among many suspects serves only so many at a look, since others may turn out good meanwhile.
constexpr std::uint32_t most_retests_of_a_node = 16;

}  // namespace

// Why one peer is worse than another for a retest, the weightiest first.
struct Drawbacks {
  Route route = Route::clear;
  bool no_witness = false;  // it is not known to do better, although a good result would still clear both
  bool never_good = false;  // in either direction
  bool slower_kind = false;
  bool far = false;
  bool wrong_age = false;   // it has been met although a new peer is wanted, or the other way round
  bool wrong_side = false;  // a suspect at the edge of an unknown leaf must look both ways in turn
  std::uint32_t load = 0;   // retests that its node has got at this look
  std::uint32_t uses = 0;
  std::uint32_t places_away = 0;

  friend auto operator<=>(const Drawbacks&, const Drawbacks&) = default;
};

class Retests::OfSeries {
 public:
  OfSeries(Retests& all, const judge::Questions& questions)
      : all_(all),
        now_(all.now_),
        fabric_(now_.fabric),
        questions_(questions),
        series_(now_.flows.series()[questions.series]) {
    for (const judge::Questions::OfHalf& question : questions.halves) asked_.insert(question.half);
  }

  void plan() {
    for (const judge::Flow& flow : questions_.outliers) repeat_outlier(flow);
    for (const judge::Questions::OfLink& question : questions_.links) retest_link(question);
    for (const judge::Questions::OfHalf& question : questions_.halves) {
      if (!covered_.contains(question.half) && !now_.agenda.awaits_a_load(port_of(question.half)))
        retest_half(question);
    }
    if (!first_due_s_) return;
    for (const judge::Flow& flow : questions_.controls) {
      if (!is_free(flow)) continue;
      add(flow.from, flow.to, *first_due_s_, true);
      // A new configuration needs two good results for its baseline.
      if (series_.configurations.size() == 1 && measurement(flow.from, flow.to).qps != series_.example.qps)
        add(flow.from, flow.to, *first_due_s_, true);
    }
  }

 private:
  bool is_free(const judge::Flow& flow) const {
    return !now_.agenda.awaits_a_load(port_of(flow.from)) && !now_.agenda.awaits_a_load(port_of(flow.to));
  }

  Measurement measurement(HalfId from, HalfId to) const {
    const bool raised = series_.metric == Metric::bandwidth;
    const double expected_gbps = raised ? questions_.expected[fabric_.ports[port_of(from)].peer_group] : 0;
    Measurement made = now_.workload.retest(series_.link_of(from, to), series_.example, expected_gbps);
    made.counts_losses = series_.metric == Metric::loss;
    return made;
  }

  void add(HalfId from, HalfId to, double due_s, bool is_control = false, bool alone_on_rail = false) {
    Measurement made = measurement(from, to);
    if (series_.metric == Metric::bandwidth && !is_control)
      made.limit_gbps = static_cast<float>(questions_.limits[fabric_.ports[port_of(from)].peer_group]);
    if (now_.diagnosis.routes.of(series_.link_of(from, to)) == Route::bad) all_.sweeper_.choose_good_flows(made);
    Planned planned = now_.agenda.plan(std::move(made), alone_on_rail);
    planned.not_before_s = due_s;
    if (!now_.agenda.add(std::move(planned))) return;
    first_due_s_ = std::min(due_s, first_due_s_.value_or(due_s));
    for (const HalfId half : {from, to}) {
      covered_.insert(half);
      ++load_on_node_[fabric_.node_of(port_of(half))];
    }
  }

  void repeat_outlier(const judge::Flow& flow) {
    if (!is_free(flow)) return;
    Measurement again = now_.evidence.trials[flow.trial].measurement;
    again.purpose = Purpose::baseline;
    again.duplex = false;
    if (!again.shares_nic) return void(now_.agenda.add(std::move(again)));
    const bool served = again.server == fabric_.ports[port_of(flow.from)].ref;
    now_.agenda.add(load_with_both_peers(fabric_, port_of(flow.from), served ? Side::client : Side::server, again));
  }

  // A link that stays poor may have a bad path, or be one of many through a bad switch.
  void retest_link(const judge::Questions::OfLink& question) {
    const judge::Flow& flow = question.flow;
    if (!is_free(flow)) return;
    const bool stays_poor = question.retests > 0 || flow.score == 0;
    if (stays_poor) all_.sweeper_.sweep_poor_link(now_.evidence.trials[flow.trial]);
    if (question.needs_repeat) add(flow.from, flow.to, question.due_s, false, question.retests > 0);
    for (const Link& link : stays_poor ? links_beside(now_, {port_of(flow.to), port_of(flow.from)}, all_.explored_)
                                       : std::vector<Link>()) {
      if (now_.diagnosis.routes.of(link) == Route::clear) add(link.client * 2, series_.opposite(0, link.server), 0);
    }
  }

  void retest_half(const judge::Questions::OfHalf& question) {
    const HalfId half = question.half;
    const PortId peer = choose_peer(question);
    if (questions_.standing[half] == 0 && series_.metric != Metric::least_latency) sweep_last_failure(half);
    if (peer != no_port && load_on_node_[fabric_.node_of(peer)] < most_retests_of_a_node) {
      const HalfId other = series_.opposite(half, peer);
      judge::receives(half) ? add(other, half, question.due_s) : add(half, other, question.due_s);
    }
    if (series_.metric == Metric::bandwidth && questions_.standing[half] > 0 &&
        (peer == no_port || question.retests > 0) && is_triangle(now_, fabric_.rail_of(port_of(half))))
      load_triangle(half, peer == no_port);
  }

  // Three NICs have too few links to tell a NIC from them, and two slow ones leave no good link at all. Only both peers
  // at once can show what a NIC can do.
  void load_triangle(HalfId suspect, bool lacks_peers) {
    const std::vector<PortId>& rail = fabric_.rail_of(port_of(suspect)).ports;
    const bool has_a_witness = std::any_of(rail.begin(), rail.end(), [&](PortId each) {
      return each != port_of(suspect) && questions_.standing[series_.opposite(suspect, each)] >= 1;
    });
    for (const PortId port : rail) {
      for (const HalfId half : {2 * port, series_.opposite(0, port)}) {
        if ((has_a_witness && (half != suspect || !lacks_peers)) || !all_.loaded_.insert(half).second) continue;
        const Side side = judge::receives(half) != series_.pulls() ? Side::server : Side::client;
        now_.agenda.add(load_with_both_peers(fabric_, port, side, measurement(2 * port, series_.opposite(0, port))));
      }
    }
  }

  // One dead flow among several stops a whole measurement.
  void sweep_last_failure(HalfId half) {
    if (swept_++ >= 2) return;
    const auto last = std::find_if(series_.flows.rbegin(), series_.flows.rend(),
                                   [&](auto& flow) { return flow.from == half || flow.to == half; });
    if (last != series_.flows.rend()) all_.sweeper_.sweep_poor_link(now_.evidence.trials[last->trial]);
  }

  bool is_witness(HalfId other, HalfId half) const {
    const float standing = questions_.standing[other];
    return standing >= 1 || standing * now_.evidence.policy.slow_link_share > questions_.standing[half];
  }

  bool has_met(HalfId half, const judge::LinkRecord& record) const {
    const bool downwards = judge::receives(half) == (port_of(half) < record.link.other(port_of(half)));
    const std::size_t path = 2 * (&record - now_.flows.links().data()) + (series_.directed && downwards ? 1 : 0);
    return path < series_.last_on_path.size() && series_.last_on_path[path] != 0 &&
           series_.flows[series_.last_on_path[path] - 1].accuses;
  }

  // After a NIC that works has failed to reach it, it keeps to those that it has reached.
  bool keeps_to_known_peers(PortId port) const {
    const std::vector<std::uint32_t>& links = now_.flows.links_of(port);
    return now_.diagnosis.recabled && std::any_of(links.begin(), links.end(), [&](std::uint32_t index) {
             const judge::LinkRecord& record = now_.flows.links()[index];
             return record.failed() && now_.flows.works(record.link.other(port));
           });
  }

  // A first retest takes a link that has been poor, since that needs a good result too.
  Drawbacks drawbacks_of(PortId peer, const judge::Questions::OfHalf& question, const judge::LinkRecord* known) {
    const HalfId other = series_.opposite(question.half, peer);
    const PortId port = port_of(question.half);
    const judge::Leaves& leaves = now_.flows.leaves();
    // Where most NICs are suspects, they were held back together. They first try each other, two at a time.
    const bool needs_witness = question.retests > 0 || questions_.halves.size() <= fabric_.ports.size();
    const auto [low, high] = std::minmax(fabric_.ports[port].place, fabric_.ports[peer].place);
    const bool unknown_leaves = leaves.are_unknown(port) && fabric_.rail_of(port).ports.size() > 2 * near_places;
    const bool is_new = known == nullptr || !has_met(question.half, *known);
    const bool no_witness = needs_witness && !is_witness(other, question.half);
    return {.route = now_.diagnosis.routes.of({port, peer}),
            .no_witness = no_witness,
            .never_good = no_witness && questions_.standing[other ^ 1] < 1,
            .slower_kind = fabric_.peer_group_of(peer).line_gbps < fabric_.peer_group_of(port).line_gbps,
            .far = unknown_leaves ? high - low > near_places : leaves.crosses({port, peer}),
            .wrong_age = is_new != (no_witness || (question.retests > 0 && question.wants_new_peer)),
            .wrong_side = unknown_leaves && is_new && (peer > port) != (question.retests % 2 == 0),
            .load = load_on_node_[fabric_.node_of(peer)],
            .uses = known != nullptr ? known->uses : 0,
            .places_away = high - low};
  }

  bool can_measure(const Link& link) const {
    const Route route = now_.diagnosis.routes.of(link);
    Measurement made = now_.workload.retest(link, series_.example, 0);
    return route < Route::suspect ||
           (route == Route::bad && !now_.diagnosis.routes.is_cut(link) && all_.sweeper_.choose_good_flows(made));
  }

  PortId choose_peer(const judge::Questions::OfHalf& question) {
    const PortId port = port_of(question.half);
    const bool only_known = keeps_to_known_peers(port);
    PortId chosen = no_port;
    Drawbacks least;
    std::uint32_t seen = 0;
    const auto consider = [&](PortId peer) {
      const HalfId other = series_.opposite(question.half, peer);
      // A named NIC proves nothing of its peer, but those of a named set may try each other.
      const bool may_serve = now_.is_usable(peer) || peer == port || (!now_.is_usable(port) && asked_.contains(other));
      if (peer == question.avoided || !may_serve) return false;
      if (++seen > 2 * near_places && chosen != no_port && least.route == Route::clear &&
          !is_witness(other, question.half))
        return false;
      const judge::LinkRecord* known = now_.flows.find({port, peer});
      if (known != nullptr ? !known->reached || (question.needs_new_peer && has_met(question.half, *known))
                           : only_known)
        return false;
      const Drawbacks found = drawbacks_of(peer, question, known);
      // Results behind a queue prove nothing, so one retest is enough to see whether it has gone.
      if (found.route == Route::congested && question.retests > 0) return false;
      if ((chosen == no_port || found < least) && can_measure({port, peer})) chosen = peer, least = found;
      return seen >= 2 * near_places && chosen != no_port && least.route == Route::clear && !least.no_witness &&
             (!least.far || seen > 16 * near_places);
    };
    if (!fabric_.coverage.across_rails) visit_rail_mates(fabric_, port, consider);
    PortId partner = no_port;
    for (const std::uint32_t index : now_.flows.links_of(port)) {
      const PortId peer = now_.flows.links()[index].link.other(port);
      if (partner == no_port) partner = peer;
      if ((peer != port || fabric_.single_node()) && consider(peer)) break;
    }
    if ((chosen != no_port && !least.no_witness) || fabric_.single_node()) return chosen;
    // With no witness on its rail, its peer's other NICs may serve.
    for (const PortId peer : fabric_.ports_of[fabric_.node_of(partner)]) {
      if (!fabric_.may_share_network({port, peer}) || questions_.standing[series_.opposite(question.half, peer)] < 1)
        continue;
      now_.has_reached({port, peer}) ? consider(peer) : all_.checks_.check_once({port, peer}, true);
    }
    return chosen;
  }

  Retests& all_;
  const Situation& now_;
  const Fabric& fabric_;
  const judge::Questions& questions_;
  const judge::Series& series_;
  std::unordered_map<std::uint32_t, std::uint32_t> load_on_node_;
  std::unordered_set<HalfId> asked_;
  std::unordered_set<HalfId> covered_;
  std::optional<double> first_due_s_;
  int swept_ = 0;
};

void Retests::answer(const judge::Questions& questions) { OfSeries(*this, questions).plan(); }

}  // namespace rdma_probe::plan
