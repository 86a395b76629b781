// Which flows to try: the sweep of distant peers, its retests, and good flows for a measurement.

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

using judge::LeafId;
using State = judge::SweptFlow::State;

// Each flow draws one of a leaf's uplinks in each direction. So many miss one of 64 in one run of a hundred.
constexpr std::size_t flows_per_leaf = 148;
constexpr std::size_t most_flows = 128;
// In each burst, shared among the NICs of a leaf. Even 24 flows then lose a dozen on one of four cables that loses 2%.
constexpr std::size_t packets_per_leaf = 64;
constexpr std::size_t fewest_packets = 16;
// Until the checks are in, a job is taken to have so many NICs on each leaf.
constexpr std::size_t nics_on_an_unknown_leaf = 4;
// So many poor links of a rail are swept to see whether their fault follows the flow.
constexpr std::uint32_t most_poor_links = 12;

}  // namespace

bool wants_sweep(const Fabric& fabric, const fabric::Rail& rail) {
  if (fabric.settings.paths) return *fabric.settings.paths > 0 && rail.needed && rail.ports.size() > 1;
  if (!rail.needed || fabric.coverage.across_rails || !fabric.is_routed(rail)) return false;
  return fabric.tcp || fabric.ports[rail.ports.front()].nic().is_rdma_on_ethernet();
}

Sweeper::Sweeper(const Situation& now)
    : now_(now),
      counts_(now.fabric.ports.size()),
      covered_(now.fabric.ports.size()),
      of_poor_links_(now.fabric.rails.size()) {
  for (const fabric::Rail& rail : now.fabric.rails) {
    for (const Link& link : wants_sweep(now.fabric, rail) ? now.fabric.distant_links(rail) : std::vector<Link>())
      distant_.push_back(link);
  }
}

bool Sweeper::can_sweep(const Link& link) const {
  const auto usable = [&](PortId port) { return now_.flows.labelled(port) && now_.is_usable(port); };
  const judge::LinkRecord* known = now_.flows.find(link);
  return link.server != link.client && usable(link.server) && usable(link.client) && now_.fabric.on_one_rail(link) &&
         now_.fabric.settings.paths != 0 && (known == nullptr || !known->failed());
}

Measurement Sweeper::sweep_of(const Link& link, bool retest) const {
  const judge::Leaves& leaves = now_.flows.leaves();
  const auto sharing = [&](PortId port) {
    const bool may_grow = !leaves.is_named(port) && now_.agenda.awaits(port, Engine::reach);
    const std::size_t known = std::max(leaves.ports(leaves.of(port)).size(), may_grow ? nics_on_an_unknown_leaf : 1);
    return retest ? 1 : std::min(known, now_.fabric.rail_of(port).ports.size() / 2);
  };
  const std::size_t nics = std::min(sharing(link.server), sharing(link.client));
  const Test test = now_.fabric.tcp ? Test::send_bw : Test::write_bw;
  Measurement sweep = now_.workload.measurement(link, {test, default_size_bytes(test), Purpose::path});
  sweep.qps = now_.fabric.settings.paths.value_or(
      std::clamp<std::size_t>(flows_per_leaf / nics, flows_of_a_poor_link, most_flows));
  if (retest) sweep.qps = std::max<std::uint32_t>(sweep.qps, flows_of_a_poor_link);
  sweep.retest = retest;
  sweep.finds_leaf = retest && now_.flows.find(link) == nullptr && now_.may_share_a_leaf(link);
  sweep.sweep = {.flow_count = static_cast<std::uint16_t>(sweep.qps),
                 .packets = static_cast<std::uint8_t>(retest ? 2 * packets_per_leaf
                                                             : std::max(packets_per_leaf / nics, fewest_packets)),
                 .traces = retest && leaves.crosses(link)};
  return sweep;
}

void Sweeper::add(Planned planned) {
  const Link link = now_.fabric.link_of(planned.measurement);
  swept_.insert(link.key());
  ++counts_[link.server], ++counts_[link.client];
  now_.agenda.add(std::move(planned));
}

void Sweeper::sweep_rails() {
  std::erase_if(distant_, [&](const Link& link) {
    if (!now_.flows.works(link.server) || !now_.flows.works(link.client)) return false;
    if (can_sweep(link) && !swept_.contains(link.key())) add(now_.agenda.plan(sweep_of(link, false)));
    return true;
  });
  for (const fabric::Rail& rail : now_.fabric.rails) {
    if (wants_sweep(now_.fabric, rail) && !now_.agenda.awaits_on(rail, Engine::sweep) &&
        !now_.agenda.awaits_on(rail, Engine::reach))
      cover_leaves(rail);
  }
}

// A leaf's own bad cable can hide behind its peer's, and its peer may be dead or on the same leaf.
void Sweeper::cover_leaves(const fabric::Rail& rail) {
  const judge::Leaves& leaves = now_.flows.leaves();
  const judge::Routes& routes = now_.diagnosis.routes;
  std::vector<LeafId> open = leaves.of_rail(rail);
  if (open.size() < 2 ||
      std::any_of(open.begin(), open.end(), [&](LeafId leaf) { return routes.from_leaf(leaf) == Route::suspect; }))
    return;
  // Other traffic that has not been placed may be on one leaf's uplinks only, and hide the cables of the others.
  const auto is_congested = [&](LeafId leaf) { return routes.from_leaf(leaf) == Route::congested; };
  const Route worst =
      open.size() > 2 && std::all_of(open.begin(), open.end(), is_congested) ? Route::congested : Route::clear;
  std::vector<std::size_t> flows(now_.fabric.ports.size());
  std::vector<std::size_t> lost(flows.size());
  for (const judge::SweepResult& sweep : now_.flows.sweeps().all()) {
    const bool is_sound =
        routes.of(sweep.link) == Route::clear && sweep.tells_flows_apart && (!sweep.busy || sweep.poor_count == 0);
    for (const PortId port : {sweep.link.server, sweep.link.client}) {
      if (leaves.crosses(sweep.link)) (is_sound ? flows : lost)[leaves.of(port)] += sweep.flows.size();
    }
  }
  for (const LeafId leaf : open) {
    if (flows[leaf] > lost[leaf] || flows[leaf] >= most_flows || routes.from_leaf(leaf) > worst || covered_[leaf])
      continue;
    covered_[leaf] = true;
    if (const auto link = new_link_for({.port = leaf})) {
      Measurement sweep = sweep_of(*link, true);
      sweep.sweep.traces = false;
      add(now_.agenda.plan(std::move(sweep)));
    }
  }
}

PortId Sweeper::least_swept(LeafId leaf) const {
  const std::vector<PortId>& ports = now_.flows.leaves().ports(leaf);
  const auto rank = [&](PortId port) {
    return std::tuple(!now_.is_usable(port), now_.diagnosis.routes.of_nic(port),
                      !now_.flows.measured(port) || now_.diagnosis.statuses[port] != NicStatus::good, counts_[port]);
  };
  return *std::min_element(ports.begin(), ports.end(), [&](PortId a, PortId b) { return rank(a) < rank(b); });
}

// It crosses the part, and if it can nothing else that is in doubt. Far peers come first, since near ones may share a
// leaf that is unknown.
std::optional<Link> Sweeper::new_link_for(const judge::PathQuestion& question) const {
  const judge::Leaves& leaves = now_.flows.leaves();
  const judge::Routes& routes = now_.diagnosis.routes;
  const std::vector<PortId>& rail = now_.fabric.rail_of(question.port).ports;
  const auto is_rival = [&](PortId port) {
    return std::count(question.rivals.begin(), question.rivals.end(), leaves.of(port)) > 0;
  };
  PortId own = question.part == Part::nic ? question.port : least_swept(leaves.of(question.port));
  if (question.part == Part::spine) {
    const auto rank = [&](PortId port) { return std::tuple(!now_.is_usable(port), is_rival(port), counts_[port]); };
    own = *std::min_element(rail.begin(), rail.end(), [&](PortId a, PortId b) { return rank(a) < rank(b); });
  }
  std::unordered_set<LeafId> met;
  for (const PortId port : question.part == Part::nic ? std::vector<PortId>() : leaves.ports(leaves.of(own))) {
    for (const std::uint32_t index : now_.flows.links_of(port)) {
      const Link& link = now_.flows.links()[index].link;
      if (swept_.contains(link.key())) met.insert(leaves.of(link.other(port)));
    }
  }
  std::optional<std::pair<std::tuple<bool, bool, Route, bool, bool, std::uint32_t>, Link>> best;
  for (std::size_t step = 0; step < rail.size(); ++step) {
    const PortId peer = rail[(now_.fabric.ports[own].place + rail.size() / 2 + step) % rail.size()];
    const Link link{peer, own};
    const Route route =
        std::max(routes.of_nic(peer),
                 leaves.crosses(link) && question.part != Part::spine ? routes.from_leaf(peer) : Route::clear);
    const std::tuple rank(question.part == Part::nic && leaves.crosses(link), is_rival(peer), route,
                          met.contains(leaves.of(peer)), now_.diagnosis.statuses[peer] != NicStatus::good,
                          counts_[peer]);
    if ((best && best->first <= rank) || (question.part != Part::nic && !leaves.crosses(link)) ||
        swept_.contains(link.key()) || !can_sweep(link) || routes.is_cut(link))
      continue;
    best = {rank, link};
  }
  return best ? std::optional(best->second) : std::nullopt;
}

// Over TCP a flow is the same only with the same listener.
void Sweeper::repeat_flows(const judge::SweepResult& earlier, Measurement& sweep) const {
  const Trial& trial = now_.evidence.trials[earlier.trial];
  std::vector<std::size_t> poor;
  for (std::size_t flow = 0; flow < earlier.flows.size(); ++flow) {
    if (earlier.flows[flow].state == State::poor) poor.push_back(flow);
  }
  std::stable_sort(poor.begin(), poor.end(),
                   [&](auto a, auto b) { return earlier.flows[a].surprise > earlier.flows[b].surprise; });
  poor.resize(std::min(poor.size(), most_repeated_flows));
  for (const std::size_t flow : poor) sweep.flows.labels.push_back(trial.outcome.flow_results[flow].label);
  sweep.sweep.suspects = poor.size();
  sweep.flows.listener_port = trial.outcome.flows.listener_port;
  sweep.client_listens = trial.measurement.client_listens;
}

// Once a first retest has failed, nothing else of ours loads the rail, since the leaves may not be what they seem.
void Sweeper::answer(const std::vector<judge::PathQuestion>& questions) {
  const judge::Leaves& leaves = now_.flows.leaves();
  for (const judge::PathQuestion& question : questions) {
    const judge::SweepResult& earlier = now_.flows.sweeps().all()[question.sweep];
    const std::vector<PortId> nics = question.part == Part::nic       ? std::vector{question.port}
                                     : question.part == Part::uplinks ? leaves.ports(leaves.of(question.port))
                                                                      : now_.fabric.rail_of(question.port).ports;
    const auto is_being_swept = [&](PortId port) {
      return now_.agenda.awaits(port, Engine::sweep) || now_.agenda.has_added(port, Engine::sweep);
    };
    if (std::any_of(nics.begin(), nics.end(), is_being_swept)) continue;
    std::optional<Link> link = question.retests > 0 || !can_sweep(earlier.link) ? new_link_for(question) : std::nullopt;
    if (!link && (question.needs_new_peer || !can_sweep(earlier.link))) continue;
    Measurement sweep = sweep_of(link.value_or(earlier.link), true);
    if (!link) repeat_flows(earlier, sweep);
    add(now_.agenda.plan(std::move(sweep), question.retests > 0));
  }
}

void Sweeper::sweep_poor_link(const Trial& poor) {
  const Link link = now_.fabric.link_of(poor.measurement);
  std::uint32_t& count = of_poor_links_[now_.fabric.ports[link.server].rail];
  if (count >= most_poor_links || !can_sweep(link) || swept_.contains(link.key())) return;
  ++count;
  Measurement sweep = sweep_of(link, false);
  sweep.qps = sweep.sweep.flow_count = flows_of_a_poor_link;
  sweep.client_listens = poor.measurement.client_listens;
  sweep.flows = poor.outcome.flows;
  sweep.flows.labels.resize(std::min<std::size_t>(sweep.flows.labels.size(), flows_of_a_poor_link / 2));
  add(now_.agenda.plan(std::move(sweep)));
}

bool Sweeper::look_for_good_flows(const Link& link) {
  if (!can_sweep(link) || swept_.contains(link.key())) return false;
  add(now_.agenda.plan(sweep_of(link, false)));
  return true;
}

// Each look takes others, in case one that seemed good is not.
bool Sweeper::choose_good_flows(Measurement& made) const {
  const Link link = now_.fabric.link_of(made);
  for (const std::uint32_t index : now_.flows.sweeps().of(link)) {
    const judge::SweepResult& sweep = now_.flows.sweeps().all()[index];
    const Trial& trial = now_.evidence.trials[sweep.trial];
    std::vector<std::uint16_t> labels;
    for (std::size_t flow = 0; flow < sweep.flows.size(); ++flow) {
      if (sweep.flows[flow].state == State::good) labels.push_back(trial.outcome.flow_results[flow].label);
    }
    if (labels.size() < made.qps) continue;
    std::rotate(labels.begin(), labels.begin() + std::size_t{now_.evidence.rounds} * made.qps % labels.size(),
                labels.end());
    labels.resize(made.qps);
    made.flows = {std::move(labels), trial.outcome.flows.listener_port};
    made.client_listens =
        made.flows.listener_port != 0 && trial.measurement.client_listens == (link.server == sweep.link.server);
    return true;
  }
  return false;
}

}  // namespace rdma_probe::plan
