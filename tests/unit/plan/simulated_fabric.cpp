#include "simulated_fabric.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numbers>
#include <unordered_map>

#include "coordinator/conclusion.hpp"
#include "coordinator/foreign_traffic.hpp"
#include "node/rates.hpp"
#include "report/document/document.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double rate_without_a_figure_gbps = 0.04;
constexpr double window_s = 0.5;

NicAddress address_for(Addressing addressing, std::uint32_t node, std::uint32_t rail) {
  switch (addressing) {
    case Addressing::infiniband:
      return {AddressType::infiniband, fmt::format("fe80::{:x}:{:x}", node + 1, rail), 0, 64};
    case Addressing::efa:
      return {AddressType::efa, fmt::format("fe80::{:x}:{:x}", node + 1, rail), 0};
    case Addressing::routed:
      return {AddressType::roce_v2, fmt::format("fd00:{:x}:{:x}::1", rail, node), 3, 64};
    case Addressing::routed_tcp:
      return {AddressType::ip, fmt::format("fd00:{:x}:{:x}::1", rail, node), std::nullopt, 64};
    default:
      return {addressing == Addressing::tcp ? AddressType::ip : AddressType::roce_v2,
              fmt::format("10.{}.{}.{}", rail, node / 250, node % 250 + 1),
              addressing == Addressing::tcp ? std::nullopt : std::optional(3), addressing == Addressing::flat ? 8 : 16};
  }
}

std::pair<NicRef, NicRef> sender_and_receiver(const Measurement& made) {
  return verb_of(made.test) == Verb::read ? std::pair(made.server, made.client) : std::pair(made.client, made.server);
}

// Each measurement starts as soon as its NICs are free, or for a retest its nodes, and all take the same time.
std::vector<std::vector<std::size_t>> in_time_slots(const Round& round, bool latency) {
  std::vector<std::vector<std::size_t>> slots;
  std::unordered_map<std::uint64_t, std::vector<bool>> taken(round.measurements.size() / 2);
  std::size_t first_open = 0;
  const std::size_t room = round.max_concurrent.value_or(round.measurements.size());
  for (std::size_t index = 0; index < round.measurements.size(); ++index) {
    const Measurement& made = round.measurements[index];
    if (made.is_check() || is_latency(made.test) != latency) continue;
    const auto slots_of = [&](NicRef end) {
      return &taken[std::uint64_t{end.node} << 8 | (made.retest ? 0 : end.nic)];
    };
    const std::array ends{slots_of(made.server), slots_of(made.client)};
    while (first_open < slots.size() && slots[first_open].size() >= room) ++first_open;
    std::size_t slot = first_open;
    const auto is_taken = [&](const std::vector<bool>* end) { return slot < end->size() && (*end)[slot]; };
    while (slot < slots.size() && (slots[slot].size() >= room || is_taken(ends[0]) || is_taken(ends[1]))) ++slot;
    slots.resize(std::max(slots.size(), slot + 1));
    slots[slot].push_back(index);
    for (std::vector<bool>* end : ends) {
      end->resize(std::max(end->size(), slot + 1));
      (*end)[slot] = true;
    }
  }
  return slots;
}

}  // namespace

SimulatedFabric::SimulatedFabric(std::uint32_t node_count, std::uint32_t rail_count, Addressing addressing,
                                 unsigned seed)
    : nodes(node_count), truth(node_count), paths(seed), random_(seed) {
  for (std::uint32_t node = 0; node < node_count; ++node) nodes[node].name = fmt::format("n{}", node);
  for (std::uint32_t rail = 0; rail < rail_count; ++rail) add_rail(addressing, 400);
}

void SimulatedFabric::add_rail(Addressing addressing, std::optional<double> rate_gbps) {
  const bool one_network =
      addressing == Addressing::flat || addressing == Addressing::routed || addressing == Addressing::efa;
  const bool tcp = addressing == Addressing::tcp || addressing == Addressing::routed_tcp;
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    const auto rail = static_cast<std::uint32_t>(nodes[node].nics.size());
    Nic nic;
    nic.name = fmt::format("nic{}", rail);
    nic.netdev = tcp ? nic.name : fmt::format("eth{}", rail);
    nic.kind = addressing == Addressing::infiniband ? NicKind::infiniband
               : addressing == Addressing::efa      ? NicKind::efa
               : tcp                                ? NicKind::ethernet
                                                    : NicKind::roce;
    nic.state = "active";
    nic.rate_gbps = rate_gbps;
    nic.mtu_bytes = 4096;
    nic.firmware = "28.1";
    nic.numa_node = 0;
    nic.addresses = {address_for(addressing, node, rail)};
    nic.addresses[0].netdev = nic.netdev;
    nic.pci = {.address = fmt::format("0000:{:02x}:00.0", rail + 1), .vendor_id = 0x15b3, .device_id = 0x1021};
    nic.pci->link = nic.pci->max_link = PcieLink{32, 16};
    nodes[node].nics.push_back({std::move(nic)});
    truth[node].push_back({.network = one_network ? -static_cast<int>(addressing) : static_cast<int>(rail)});
  }
}

void SimulatedFabric::add_switches(std::uint32_t nodes_per_leaf, std::uint32_t leaves_per_pod, bool tell_slurm) {
  nodes_per_leaf_ = nodes_per_leaf;
  for (std::uint32_t node = 0; tell_slurm && node < nodes.size(); ++node) {
    const std::uint32_t leaf = node / nodes_per_leaf;
    nodes[node].switches = {"core"};
    if (leaves_per_pod > 0) nodes[node].switches.push_back(fmt::format("pod{}", leaf / leaves_per_pod));
    nodes[node].switches.push_back(fmt::format("leaf{}", leaf));
  }
}

void SimulatedFabric::for_each_nic(const std::function<void(InventoryNic&, NicRef)>& change) {
  for (std::uint32_t node = 0; node < nodes.size(); ++node) {
    for (std::uint32_t index = 0; index < nodes[node].nics.size(); ++index)
      change(nodes[node].nics[index], {node, index});
  }
}

// By hand, since the standard distributions differ between libraries and the tests are seeded.
double SimulatedFabric::gaussian() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

double SimulatedFabric::next_real_noise(NicRef ref) {
  const std::vector<NoiseRow>& rows = noise_rows();
  constexpr std::size_t length = NoiseRow().size();
  std::size_t& place = noise_places_[ref.node][ref.nic];
  if (place % length == 0) place = truth[ref.node][ref.nic].own_noise_row.value_or(random_() % rows.size()) * length;
  const double share = rows[place / length][place % length];
  ++place;
  return share;
}

double SimulatedFabric::capacity_gbps(NicRef ref, bool sending) {
  const NicTruth& own = truth[ref.node][ref.nic];
  const bool shows = own.fault_chance == 1 || uniform() < own.fault_chance;
  return node::line_rate_gbps(nic(ref.node, ref.nic)).value_or(rate_without_a_figure_gbps) * (!shows ? 1
                                                                                              : sending
                                                                                                  ? own.send_share
                                                                                                  : own.receive_share);
}

void SimulatedFabric::measure_bandwidth(const Measurement& measurement, bool gpu_memory, Outcome& outcome) {
  const auto [from, to] = sender_and_receiver(measurement);
  const bool pulls = from == measurement.server && from != to;
  const auto other_traffic = [&](NicRef ref, EndFacts& facts) {
    const NicTruth& own = truth[ref.node][ref.nic];
    const double gbps = own.foreign_gbps > 0 && uniform() < own.foreign_chance ? own.foreign_gbps : 0;
    facts.traffic = {.watched_s = window_s, .port_bytes = static_cast<std::uint64_t>(gbps * 1e9 / 8 * window_s)};
    return gbps;
  };
  double gbps = capacity_gbps(from, true) - other_traffic(from, pulls ? outcome.server : outcome.client);
  gbps = std::min(gbps, capacity_gbps(to, false) - other_traffic(to, pulls ? outcome.client : outcome.server));
  if (one_qp_share < 1) {
    gbps =
        std::min(gbps, node::line_rate_gbps(nic(from.node, from.nic)).value_or(gbps) * one_qp_share * measurement.qps);
  }
  if (gpu_memory && measurement.purpose == Purpose::measure) gbps *= gpu_share;
  if (background_chance > 0 && uniform() < background_chance) gbps *= 0.3 + 0.6 * uniform();
  const double sender_noise = real_noise ? next_real_noise(from) : std::max(0.1, 1 + noise * gaussian());
  outcome.bandwidth_gbps = gbps * (real_noise ? std::min(sender_noise, next_real_noise(to)) : sender_noise);
  if (const double loss = truth[from.node][from.nic].send_loss; loss > 0) {
    (pulls ? outcome.server : outcome.client).counters["packet_seq_err"] =
        static_cast<std::uint64_t>(loss * gbps * 1e9 / 8 * window_s / 4096);
  }
}

Outcome SimulatedFabric::alone(const Measurement& measurement, bool gpu_memory) {
  const auto [from, to] = sender_and_receiver(measurement);
  const NicTruth& sender = truth[from.node][from.nic];
  const NicTruth& receiver = truth[to.node][to.nic];
  Outcome outcome{.mtu_bytes = 4096, .duration_s = window_s, .at_s = window_s * static_cast<double>(time_slots)};
  const double link_share = links.contains({from, to}) ? links[{from, to}] : 1;
  const bool queues = leaf_of(from) != leaf_of(to) &&
                      (busy_leaves.contains({from.nic, leaf_of(from)}) || busy_leaves.contains({to.nic, leaf_of(to)}));
  if (link_share == 0 || (from.nic == to.nic && leaves_apart.contains({from.nic, leaf_of(from), leaf_of(to)})) ||
      sender.dead || receiver.dead || sender.network != receiver.network) {
    fail(outcome, FailureKind::unreachable, {}, "no answer");
  } else if (!measurement.is_check() && is_latency(measurement.test)) {
    const double us =
        ((leaf_of(from) == leaf_of(to) ? 3 : 8) + sender.delay_us + receiver.delay_us + (queues ? 500 : 0)) *
        std::max(0.1, 1 + noise * gaussian());
    outcome.latency_us = {.min = 0.9 * us, .median = us, .mean = us};
  } else if (!measurement.is_check()) {
    measure_bandwidth(measurement, gpu_memory, outcome);
    *outcome.bandwidth_gbps *= link_share * (queues ? 0.2 + 0.3 * uniform() : 1);
  }
  return outcome;
}

void SimulatedFabric::follow_paths(const Measurement& measurement, bool has_company, Outcome& outcome) {
  const auto [client, server] = std::pair(measurement.client, measurement.server);
  const NicKind kind = nic(client.node, client.nic).kind;
  if (kind != NicKind::roce && kind != NicKind::ethernet) return;
  paths.choose_labels(measurement, outcome);
  if (outcome.failure) return;
  SimulatedPaths::Ends ends{.client_leaf = leaf_of(client), .server_leaf = leaf_of(server), .has_company = has_company};
  if (measurement.sweep.flow_count > 0) {
    ends.gbps = std::min({capacity_gbps(client, true), capacity_gbps(client, false), capacity_gbps(server, true),
                          capacity_gbps(server, false)});
    ends.loss = truth[client.node][client.nic].send_loss + truth[server.node][server.nic].send_loss;
    return paths.sweep(measurement, ends, outcome);
  }
  const CableTruth met = paths.worst_path(measurement, ends, outcome.flows);
  if (outcome.bandwidth_gbps) *outcome.bandwidth_gbps *= met.share / (1 + 20 * met.loss);
  if (!met.dead && !(met.small_mtu && outcome.bandwidth_gbps)) return;
  const FlowLabels flows = outcome.flows;
  fail(outcome, met.dead ? FailureKind::unreachable : FailureKind::broken, {}, "no answer");
  outcome.flows = flows;
}

// Each two measurements split what their common NIC can carry.
void SimulatedFabric::share_nic(const Round& round, std::vector<Outcome>& outcomes) {
  for (std::size_t index = 0; index + 1 < outcomes.size(); index += 2) {
    const auto [from, to] = sender_and_receiver(round.measurements[index]);
    const bool sends = from == sender_and_receiver(round.measurements[index + 1]).first;
    std::optional<double>& one = outcomes[index].bandwidth_gbps;
    std::optional<double>& other = outcomes[index + 1].bandwidth_gbps;
    if (!one || !other) continue;
    const double share = std::min(1.0, capacity_gbps(sends ? from : to, sends) / (*one + *other));
    *one *= share;
    *other *= share;
  }
  ++time_slots;
}

void SimulatedFabric::run_together(const Round& round, const std::vector<std::size_t>& slot,
                                   std::vector<Outcome>& outcomes) {
  enum Resource : std::uint64_t { node, leaf, way_up, way_down, pcie_out, pcie_in };
  const auto key = [](Resource resource, std::uint64_t place, std::uint64_t part = 0) {
    return place << 32 | part << 4 | resource;
  };
  std::unordered_map<std::uint64_t, int> users;
  std::vector<std::vector<std::uint64_t>> uses;
  for (const std::size_t index : slot) {
    const auto [server, client] = std::pair(round.measurements[index].server, round.measurements[index].client);
    std::vector<std::uint64_t>& used = uses.emplace_back();
    const bool crosses = leaf_of(server) != leaf_of(client);
    if (round.measurements[index].retest && server.node != client.node) {
      used = {key(node, server.node), key(node, client.node)};
      if (crosses && !nodes[0].switches.empty())
        used.insert(used.end(), {key(leaf, leaf_of(server)), key(leaf, leaf_of(client))});
    }
    if (crosses && taper > 0) {
      const auto uplink =
          client.nic * 1024 + static_cast<std::uint64_t>(uniform() * std::ceil(nodes_per_leaf_ / taper));
      used.insert(used.end(), {key(way_up, leaf_of(client), uplink), key(way_down, leaf_of(server), uplink)});
    }
    if (pcie_uplink_share > 0)
      used.insert(used.end(), {key(pcie_out, client.node, client.nic / 2), key(pcie_in, server.node, server.nic / 2)});
    for (const std::uint64_t resource : used) ++users[resource];
  }
  for (std::size_t i = 0; i < slot.size(); ++i) {
    double share = 1;
    for (const std::uint64_t resource : uses[i]) {
      const std::uint64_t kind = resource & 15;
      if (kind <= leaf && users[resource] > 1) ++disturbed_retests;
      if (kind > leaf) share = std::min(share, (kind >= pcie_out ? pcie_uplink_share : 1) / users[resource]);
    }
    if (auto& gbps = outcomes[slot[i]].bandwidth_gbps) *gbps *= share;
  }
}

// The coordinator's own code then tells other traffic from ours, as in a real run.
void SimulatedFabric::count_own_traffic(const Measurement& measurement, Outcome& outcome) {
  const auto bytes = static_cast<std::uint64_t>(outcome.bandwidth_gbps.value_or(0) * 1e9 / 8 * window_s);
  outcome.client.traffic.own_payload_bytes = bytes;
  for (EndFacts* end : {&outcome.client, &outcome.server}) end->traffic.port_bytes += bytes + bytes / 50;
  coordinator::note_foreign_traffic(measurement, nic(measurement.server.node, measurement.server.nic),
                                    nic(measurement.client.node, measurement.client.nic), outcome);
}

std::vector<Outcome> SimulatedFabric::run(const Round& round, bool gpu_memory) {
  rounds.push_back(round);
  std::vector<Outcome> outcomes;
  outcomes.reserve(round.measurements.size());
  // Flows meet only where they pick one of a few uplinks.
  const bool may_collide = round.measurements.size() > 1 && (taper > 0 || paths.spines > 0);
  for (const Measurement& measurement : round.measurements) {
    follow_paths(measurement, may_collide, outcomes.emplace_back(alone(measurement, gpu_memory)));
  }
  if (round.measurements.front().shares_nic) share_nic(round, outcomes);
  for (const bool latency : {true, false}) {
    if (round.measurements.front().shares_nic) break;
    for (const auto& slot : in_time_slots(round, latency)) {
      if (taper > 0 || pcie_uplink_share > 0 || round.measurements.front().retest) run_together(round, slot, outcomes);
      ++time_slots;
    }
  }
  bool timed_out = false;
  for (std::size_t index = 0; index < outcomes.size(); ++index) {
    const Measurement& measurement = round.measurements[index];
    count_own_traffic(measurement, outcomes[index]);
    if (tamper) tamper(measurement, outcomes[index]);
    const bool dead = outcomes[index].failure && outcomes[index].failure->kind == FailureKind::unreachable;
    const std::pair<NicRef, NicRef> ends = std::minmax(measurement.server, measurement.client);
    timed_out |= dead;
    if (measurement.purpose != Purpose::reach) {
      measurements_known_dead += found_dead_.count(ends);
    } else if (dead) {
      found_dead_.insert(ends);
    } else {
      found_dead_.erase(ends);
    }
  }
  rounds_with_a_timeout += timed_out ? 1 : 0;
  return outcomes;
}

void SimulatedFabric::run(Probe& probe) {
  rounds.clear();
  found_dead_.clear();
  rounds_with_a_timeout = time_slots = 0;
  noise_places_.clear();
  for (std::uint32_t node = 0; real_noise && node < nodes.size(); ++node) {
    noise_places_.emplace_back();
    for (const NicTruth& own : truth[node]) {
      noise_places_.back().push_back(own.own_noise_row ? 0 : random_() % (noise_rows().size() * NoiseRow().size()));
    }
  }
  timeline::Recorder recorder(probe.evidence);
  probe.run(
      [&](const Round& round) {
        const std::clock_t start = std::clock();
        std::vector<Outcome> outcomes = run(round, probe.evidence.settings.gpu_memory);
        own_cpu_s += static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
        return outcomes;
      },
      [&](const SoakPlan& plan) { return soak(plan, recorder); });
  elapsed_s = measurement_s * static_cast<double>(time_slots) + static_cast<double>(rounds_with_a_timeout);
  recorder.finish(probe.evidence.settings.soak.value_or(SoakSettings{}).duration_s);
  if (recorder.event_count() > 0) probe.judge_again();
}

RunRecord SimulatedFabric::assess(const PlanSettings& settings) {
  Probe probe({nodes, settings, policy});
  run(probe);
  return coordinator::conclude(probe);
}

std::vector<std::string> summaries(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  for (const Finding& finding : findings) {
    std::string place = finding.node.value_or(finding.switch_name.value_or(""));
    if (finding.nodes) place += (place.empty() ? "" : " ") + *finding.nodes;
    if (finding.device) place += (place.empty() ? "" : " ") + *finding.device;
    if (finding.peer) {
      const std::string peer = finding.peer->node + " " + finding.peer->device;
      place = std::min(place, peer) + " " + std::max(place, peer);
    }
    if (finding.direction) place += fmt::format(" {}", name_of(*finding.direction));
    lines.push_back(
        fmt::format("{} {}{}{}", finding.kind.name(), finding.code.name(), place.empty() ? "" : " ", place));
  }
  std::sort(lines.begin(), lines.end());
  return lines;
}

std::vector<std::pair<NicRef, NicStatus>> statuses(const RunRecord& result) {
  std::vector<std::pair<NicRef, NicStatus>> found;
  for (const NicRef nic : result.nics()) {
    if (const std::optional<NicStatus> status = result.summary(nic).status) found.emplace_back(nic, *status);
  }
  return found;
}

RunRecord saved_and_read(const RunRecord& result) {
  return report::read_report(report::ReportText(report::render_json(result), "the report"), report::Keep::whole);
}

bool joins(const Measurement& measurement, NicRef one, NicRef other) {
  return (measurement.server == one && measurement.client == other) ||
         (measurement.server == other && measurement.client == one);
}

void fail(Outcome& outcome, FailureKind kind, std::optional<Side> side, const std::string& reason) {
  outcome = {.failure = Failure{kind, side, reason}};
}

}  // namespace rdma_probe::plan
