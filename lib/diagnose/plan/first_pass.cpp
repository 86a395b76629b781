#include "node/rates.hpp"
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// Later than any round of a pattern.
constexpr std::uint32_t round_of_new_peers = UINT32_MAX - 2;
constexpr std::uint32_t round_of_last_resorts = UINT32_MAX - 1;
constexpr std::uint32_t round_of_baselines = UINT32_MAX;

// A port's two directions have their own wires. They meet on the PCIe link, where each one's requests travel against
// the other's data, and in the CPU where that does the work.
bool bears_both_ways(const Fabric& fabric, PortId port) {
  constexpr double pcie_headroom = 1.1;
  const Nic& nic = fabric.ports[port].nic();
  return fabric.has_line_rate(port) && fabric.transport_of(port) == Transport::rc && nic.kind != NicKind::iwarp &&
         fabric::pcie_gbps(nic) >= pcie_headroom * node::link_payload_gbps(nic).value_or(0);
}

bool runs_duplex(const Situation& now, const Link& link, const Measurement& made) {
  const PlanSettings& settings = now.fabric.settings;
  return made.quick && made.test == Test::write_bw && now.fabric.coverage.several_peers && !settings.bidirectional &&
         !settings.gpu_memory && !settings.hand_tuned && bears_both_ways(now.fabric, link.server) &&
         bears_both_ways(now.fabric, link.client);
}

std::optional<Measurement> baseline_measurement(const Situation& now, const Link& link) {
  for (const Step& step : now.workload.steps_of(link)) {
    if (step.headline && !is_latency(step.test))
      return now.workload.measurement(link, {step.test, step.size_bytes, Purpose::baseline});
  }
  return std::nullopt;
}

}  // namespace

// Without a line rate, only a better result can show that the others are slow, so the pattern may have links for that.
FirstPass::FirstPass(const Situation& now, ReachChecks& checks, Sweeper& sweeper)
    : now_(now),
      checks_(checks),
      sweeper_(sweeper),
      peers_(now.fabric.ports.size()),
      first_peers_(now.fabric.ports.size(), {no_port, no_port}),
      loaded_(now.fabric.rails.size()) {
  for (const PlannedLink& planned : now.pattern.links(now.fabric)) {
    waiting_.push_back({planned});
    for (const PortId port : {planned.link.server, planned.link.client})
      first_peers_[port][peers_[port]++ % 2] = planned.link.other(port);
  }
  // Node by node within a phase, so that each pass over a large job fetches a node's data once, not once per rail.
  const auto place = [&](const Waiting& each) {
    return std::tuple(each.planned.round, each.planned.phase, now.fabric.node_of(each.planned.link.server));
  };
  std::stable_sort(waiting_.begin(), waiting_.end(),
                   [&](const Waiting& a, const Waiting& b) { return place(a) < place(b); });
  for (const PlannedLink& planned :
       now.pattern.baseline_links != nullptr ? now.pattern.baseline_links(now.fabric) : PlannedLinks())
    waiting_.push_back({{planned.link, round_of_baselines}, true});
  // A test that a link cannot run is refused before anything is sent.
  for (const Waiting& each : waiting_) now.workload.steps_of(each.planned.link);
  for (const auto& [planned, for_baseline, counts] : waiting_) {
    // One node's matrix has each pair of NICs twice.
    if (!now.fabric.single_node() || planned.link.server <= planned.link.client) checks.check(planned.link);
  }
}

// A link that fails gives way to one that was found crosswise between the same two nodes. One over a bad path gives way
// to another peer, or else is measured on good flows.
FirstPass::Fate FirstPass::fate_of(Waiting& waiting, bool at_last) {
  Link& link = waiting.planned.link;
  const Agenda& agenda = now_.agenda;
  const auto awaits = [&](Engine engine) {
    return !at_last && (agenda.awaits(link.server, engine) || agenda.awaits(link.client, engine) ||
                        agenda.has_added(link.server, engine) || agenda.has_added(link.client, engine));
  };
  if (now_.flows.lost(link)) return Fate::drop;
  if (!now_.has_reached(link)) {
    if (awaits(Engine::reach)) return Fate::wait;
    for (const PortId client :
         now_.diagnosis.recabled ? now_.fabric.ports_of[now_.fabric.node_of(link.client)] : std::vector<PortId>()) {
      if (!now_.has_reached({link.server, client}) || now_.fabric.on_one_rail({link.server, client}) ||
          !taken_.insert(Link{link.server, client}.key()).second)
        continue;
      ++peers_[link.server], ++peers_[client];
      link.client = client;
      return Fate::measure;
    }
    return Fate::drop;
  }
  const Route route = now_.diagnosis.routes.of(link);
  if (awaits(Engine::sweep) || (route == Route::suspect && !at_last)) return Fate::wait;
  if (route != Route::bad) return Fate::measure;
  const bool is_needed = now_.pattern.least_peers == 0 || waiting.planned.round == round_of_last_resorts;
  if (!is_needed || now_.diagnosis.routes.is_cut(link)) return Fate::drop;
  return !at_last && sweeper_.look_for_good_flows(link) ? Fate::wait : Fate::measure;
}

// The neighbours of a dead NIC take each other, or the nearest that work. A NIC that is alone behind a bad path has
// only the links that were swept.
void FirstPass::find_new_peer(PortId port) {
  const auto take_link = [&](const Link& link, std::uint32_t round) {
    if (!taken_.insert(link.key()).second) return false;
    waiting_.push_back({{link, round}});
    ++peers_[link.server], ++peers_[link.client];
    checks_.check_once(link, false);
    return peers_[port] >= now_.pattern.least_peers;
  };
  const auto is_new = [&](const Link& link) {
    const judge::LinkRecord* known = now_.flows.find(link);
    const std::array<PortId, 2>& first = first_peers_[port];
    return std::count(first.begin(), first.end(), link.server) == 0 && (known == nullptr || !known->failed());
  };
  visit_rail_mates(now_.fabric, port, [&](PortId peer) {
    const Link link{peer, port};
    return now_.is_usable(peer) && is_new(link) && now_.diagnosis.routes.of(link) != Route::bad &&
           take_link(link, round_of_new_peers);
  });
  for (const std::uint32_t index : now_.flows.links_of(port)) {
    const Link link = now_.flows.links()[index].link;
    if (peers_[port] == 0 && now_.is_usable(link.other(port)) && !now_.flows.sweeps().of(link).empty() &&
        now_.has_reached(link))
      take_link(link, round_of_last_resorts);
  }
}

void FirstPass::add(const Link& link, Measurement made) {
  if (now_.diagnosis.routes.of(link) == Route::bad && !sweeper_.choose_good_flows(made)) return;
  Planned planned = now_.agenda.plan(std::move(made));
  take && !is_latency(planned.measurement.test) ? take(std::move(planned)) : void(now_.agenda.add(std::move(planned)));
}

// In an order that lets everything within a phase and direction run at once.
void FirstPass::add_phase(std::span<const Waiting> links, bool latency) {
  const PlanSettings& settings = now_.fabric.settings;
  const bool checks_reverse = now_.pattern.checks_reverse && settings.tests.empty();
  for (const Step& step : std::vector(now_.workload.distinct_steps())) {
    if (is_latency(step.test) != latency) continue;
    std::vector<Link> to_reverse;
    for (const auto& [planned, for_baseline, counts] : links) {
      const std::vector<Step>& steps = now_.workload.steps_of(planned.link);
      if (for_baseline || std::find(steps.begin(), steps.end(), step) == steps.end()) continue;
      Measurement made = now_.workload.measurement(planned.link, step);
      made.duplex = runs_duplex(now_, planned.link, made);
      if (!made.duplex) to_reverse.push_back({planned.link.client, planned.link.server});
      add(planned.link, std::move(made));
    }
    const bool on_host = !settings.gpu_memory || step.purpose == Purpose::host_baseline;
    if (latency || settings.bidirectional ||
        !(now_.fabric.coverage.several_peers || (checks_reverse && step.headline && on_host)))
      continue;
    for (const Link& link : to_reverse) {
      Measurement back = now_.workload.measurement(link, step);
      if (!now_.fabric.coverage.several_peers) {
        back.purpose = Purpose::reverse;
        back.client_listens = true;
        back.quick = now_.workload.is_quick(back.purpose);
      }
      add(link, std::move(back));
    }
  }
  for (const auto& [planned, for_baseline, counts] : links) {
    if (const auto made = for_baseline && !latency ? baseline_measurement(now_, planned.link) : std::nullopt)
      add(planned.link, *made);
  }
}

void FirstPass::add_loads_of_triangles() {
  for (std::size_t index = 0; index < loaded_.size() && now_.fabric.coverage.several_peers && !take; ++index) {
    const std::vector<PortId>& ports = now_.fabric.rails[index].ports;
    if (loaded_[index] || !is_triangle(now_, now_.fabric.rails[index]) || now_.fabric.has_line_rate(ports[0])) continue;
    loaded_[index] = true;
    const std::optional<Measurement> like = baseline_measurement(now_, {ports[0], ports[1]});
    for (const PortId port : like ? ports : std::vector<PortId>())
      now_.agenda.add(load_with_both_peers(now_.fabric, port, Side::server, like.value_or(Measurement{})));
  }
}

void FirstPass::advance(bool at_last) {
  std::vector<Waiting> ready;
  std::erase_if(waiting_, [&](Waiting& each) {
    const Fate fate = fate_of(each, at_last);
    if (fate == Fate::measure) ready.push_back(each);
    // New peers do not wait for a failed link's second chance.
    const judge::LinkRecord* known = fate == Fate::wait ? now_.flows.find(each.planned.link) : nullptr;
    const bool is_lost = fate == Fate::drop || (known != nullptr && known->failed());
    if (is_lost && !each.for_baseline && std::exchange(each.counts, false)) {
      for (const PortId port : {each.planned.link.server, each.planned.link.client})
        --peers_[short_of_peers_.emplace_back(port)];
    }
    return fate != Fate::wait;
  });
  for (const bool latency : {true, false}) {
    for (auto first = ready.begin(); first != ready.end();) {
      const auto last = std::find_if(first, ready.end(), [&](const Waiting& each) {
        return each.planned.round != first->planned.round || each.planned.phase != first->planned.phase;
      });
      add_phase({first, last}, latency);
      first = last;
    }
  }
  if (waiting_.empty()) add_loads_of_triangles();
  // A NIC that has reached none so far may yet do so.
  std::erase_if(short_of_peers_, [&](PortId port) {
    if (peers_[port] < now_.pattern.least_peers && now_.is_usable(port)) find_new_peer(port);
    return now_.flows.works(port);
  });
}

bool is_triangle(const Situation& now, const fabric::Rail& rail) {
  const std::vector<PortId>& ports = rail.ports;
  const auto is_sound = [&](const Link& link) {
    return now.has_reached(link) && now.diagnosis.routes.of(link) == Route::clear;
  };
  return ports.size() == 3 && is_sound({ports[0], ports[1]}) && is_sound({ports[1], ports[2]}) &&
         is_sound({ports[0], ports[2]});
}

Planned load_with_both_peers(const Fabric& fabric, PortId port, Side side, Measurement like) {
  std::vector<NicRef> peers;
  for (const PortId peer : fabric.rail_of(port).ports) {
    if (peer != port) peers.push_back(fabric.ports[peer].ref);
  }
  like.purpose = Purpose::baseline;
  like.shares_nic = true;
  like.duplex = false;
  like.limit_gbps = 0;
  like.server = side == Side::server ? fabric.ports[port].ref : peers.front();
  like.client = side == Side::server ? peers.front() : fabric.ports[port].ref;
  return {.measurement = std::move(like), .more_ends = {peers.back()}, .shared_side = side};
}

}  // namespace rdma_probe::plan
