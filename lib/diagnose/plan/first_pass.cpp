#include <set>
#include <span>

#include "node/rates.hpp"
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// Later than any phase of a pattern.
constexpr std::uint32_t last_phase = UINT32_MAX;

bool reached(const Situation& now, const Link& link) {
  const judge::LinkRecord* record = now.flows.find(link);
  return record != nullptr && record->reached;
}

// The links that work. One that fails gives way to a link that was found crosswise between the same two nodes.
PlannedLinks working_links(const Situation& now) {
  const Fabric& fabric = now.fabric;
  PlannedLinks links;
  PlannedLinks failed;
  std::set<std::pair<PortId, std::uint32_t>> unpaired;  // a NIC, and the node on which it lacks a peer
  for (const PlannedLink& planned : now.links) {
    const Link& link = planned.link;
    (reached(now, link) ? links : failed).push_back(planned);
    if (!reached(now, link) && now.diagnosis.recabled) {
      unpaired.insert({{link.server, fabric.node_of(link.client)}, {link.client, fabric.node_of(link.server)}});
    }
  }
  for (const auto& [link, round, phase] : unpaired.empty() ? PlannedLinks{} : failed) {
    for (const PortId client : fabric.ports_of[fabric.node_of(link.client)]) {
      if (!reached(now, {link.server, client}) || unpaired.erase({client, fabric.node_of(link.server)}) == 0) continue;
      links.push_back({{link.server, client}, round, phase});
      break;
    }
  }
  std::erase_if(links, [&](const PlannedLink& planned) { return now.flows.lost(planned.link); });
  return links;
}

// The neighbours of a dead NIC take each other, or the nearest that work.
void add_new_peers(const Situation& now, PlannedLinks& links) {
  std::vector<std::size_t> peers(now.fabric.ports.size());
  for (const PlannedLink& planned : links) ++peers[planned.link.server], ++peers[planned.link.client];
  std::set<std::uint64_t> added;
  const auto usable = [&](PortId port) { return now.flows.works(port) && !now.flows.lost(port); };
  for (PortId port = 0; port < peers.size(); ++port) {
    if (peers[port] >= now.pattern.least_peers || !usable(port)) continue;
    visit_rail_mates(now.fabric, port, [&](PortId peer) {
      const judge::LinkRecord* known = now.flows.find({peer, port});
      const bool is_new = known == nullptr || (!known->planned && known->reached);
      if (!usable(peer) || !is_new || !added.insert(Link{peer, port}.key()).second) return false;
      links.push_back({{peer, port}, 0, last_phase});
      ++peers[peer];
      return ++peers[port] >= now.pattern.least_peers;
    });
  }
}

bool has_step(const Situation& now, const Link& link, const Step& step) {
  const std::vector<Step>& steps = now.workload.steps_of(link);
  return std::find(steps.begin(), steps.end(), step) != steps.end();
}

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
         !settings.gpu_memory && !settings.hand_tuned && !now.flows.sweeps().has_bad_path() &&
         bears_both_ways(now.fabric, link.server) && bears_both_ways(now.fabric, link.client);
}

// In an order that lets everything within a phase and direction run at once.
void add_phase(const Situation& now, std::span<const PlannedLink> links, Round& round) {
  const PlanSettings& settings = now.fabric.settings;
  const bool checks_reverse = now.pattern.checks_reverse && settings.tests.empty();
  for (const Step& step : std::vector(now.workload.distinct_steps())) {
    const bool one_way = is_latency(step.test) || settings.bidirectional;
    const bool on_host = !settings.gpu_memory || step.purpose == Purpose::host_baseline;
    std::vector<Link> to_reverse;
    for (const PlannedLink& planned : links) {
      const Link& link = planned.link;
      if (!has_step(now, link, step)) continue;
      Measurement& made = round.measurements.emplace_back(now.workload.measurement(link, step));
      made.duplex = runs_duplex(now, link, made);
      if (made.duplex) {
        round.measurements.push_back(now.workload.measurement({link.client, link.server}, step));
      } else {
        to_reverse.push_back(link);
      }
    }
    if (one_way || !(now.fabric.coverage.several_peers || (checks_reverse && step.headline && on_host))) continue;
    for (const Link& link : to_reverse) {
      Measurement& back = round.measurements.emplace_back(now.workload.measurement({link.client, link.server}, step));
      if (now.fabric.coverage.several_peers) continue;
      back.purpose = Purpose::reverse;
      back.client_listens = true;
      back.quick = now.workload.is_quick(back.purpose);
    }
  }
}

std::optional<Measurement> baseline_measurement(const Situation& now, const Link& link) {
  for (const PortId port : {link.server, link.client}) {
    if (!now.flows.works(port) || now.flows.lost(port)) return std::nullopt;
  }
  for (const Step& step : now.workload.steps_of(link)) {
    if (!step.headline || is_latency(step.test)) continue;
    return now.workload.measurement(link, {step.test, step.size_bytes, Purpose::baseline});
  }
  return std::nullopt;
}

// Without a line rate, only a better result can show that the others are slow.
void add_baseline_search(const Situation& now, std::vector<Round>& rounds) {
  const Fabric& fabric = now.fabric;
  if (now.pattern.baseline_links != nullptr) {
    for (const PlannedLink& planned : now.pattern.baseline_links(fabric)) {
      const judge::LinkRecord* known = now.flows.find(planned.link);
      const auto made = known != nullptr && known->failed() ? std::nullopt : baseline_measurement(now, planned.link);
      if (made) rounds.back().measurements.push_back(*made);
    }
  }
  std::vector<Round> loads;
  for (const fabric::Rail& rail : fabric.rails) {
    const std::vector<PortId>& ports = rail.ports;
    if (!fabric.coverage.several_peers || !is_triangle(now, rail) || fabric.has_line_rate(ports[0])) continue;
    const std::optional<Measurement> like = baseline_measurement(now, {ports[0], ports[1]});
    if (!like) continue;
    for (const PortId port : ports) load_with_both_peers(fabric, port, Side::server, *like, loads);
  }
  rounds.insert(rounds.end(), loads.begin(), loads.end());
}

}  // namespace

bool is_triangle(const Situation& now, const fabric::Rail& rail) {
  const std::vector<PortId>& ports = rail.ports;
  return ports.size() == 3 && reached(now, {ports[0], ports[1]}) && reached(now, {ports[1], ports[2]}) &&
         reached(now, {ports[0], ports[2]});
}

void load_with_both_peers(const Fabric& fabric, PortId port, Side side, Measurement like, std::vector<Round>& rounds) {
  rounds.resize(std::max<std::size_t>(rounds.size(), 3 * both_sides.size()));
  like.purpose = Purpose::baseline;
  like.shares_nic = true;
  like.duplex = false;
  for (const PortId peer : fabric.rail_of(port).ports) {
    like.server = fabric.ports[side == Side::server ? port : peer].ref;
    like.client = fabric.ports[side == Side::server ? peer : port].ref;
    if (peer != port) rounds[fabric.ports[port].place * 2 + static_cast<int>(side)].measurements.push_back(like);
  }
}

std::vector<Round> first_pass(const Situation& now) {
  PlannedLinks links = working_links(now);
  add_new_peers(now, links);
  const auto runs_before = [](const PlannedLink& a, const PlannedLink& b) {
    return std::tie(a.round, a.phase) < std::tie(b.round, b.phase);
  };
  std::stable_sort(links.begin(), links.end(), runs_before);
  for (const PlannedLink& planned : links) now.workload.steps_of(planned.link);

  std::vector<Round> rounds;
  for (auto first = links.begin(); first != links.end();) {
    if (first == links.begin() || first->round != first[-1].round) {
      rounds.push_back({.max_concurrent = now.fabric.max_concurrent()});
    }
    const auto last = std::upper_bound(first, links.end(), *first, runs_before);
    add_phase(now, {first, last}, rounds.back());
    first = last;
  }
  if (!rounds.empty()) add_baseline_search(now, rounds);
  return rounds;
}

}  // namespace rdma_probe::plan
