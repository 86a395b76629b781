#include "simulated_fabric.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "coordinator/conclusion.hpp"
#include "coordinator/foreign_traffic.hpp"
#include "node/rates.hpp"
#include "report/document/document.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double rate_without_a_figure_gbps = 0.04;
constexpr double window_s = 0.5;
constexpr double queue_us = 500;

std::uint64_t lost_packets(double share, double gbps) {
  return static_cast<std::uint64_t>(share * gbps * 1e9 / 8 * window_s / 4096);
}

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

}  // namespace

std::pair<NicRef, NicRef> sender_and_receiver(const Measurement& made) {
  return verb_of(made.test) == Verb::read ? std::pair(made.server, made.client) : std::pair(made.client, made.server);
}

SimulatedFabric::SimulatedFabric(std::uint32_t node_count, std::uint32_t rail_count, Addressing addressing,
                                 unsigned seed)
    : nodes(node_count), truth(node_count), paths(seed), random_(seed), seed_(seed) {
  for (std::uint32_t node = 0; node < node_count; ++node) nodes[node] = {.name = fmt::format("n{}", node), .cores = 64};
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

double SimulatedFabric::real_noise_now(NicRef ref) const {
  const std::vector<NoiseRow>& rows = noise_rows();
  constexpr std::size_t length = NoiseRow().size();
  const std::optional<std::size_t> own_row = truth[ref.node][ref.nic].own_noise_row;
  const std::uint64_t own = mixed(mixed(mixed(1, seed_), ref.node), ref.nic);
  const std::size_t place = static_cast<std::size_t>(elapsed_s / window_s) + (own_row ? 0 : own % length);
  return rows[own_row.value_or(mixed(own, place / length) % rows.size())][place % length];
}

bool SimulatedFabric::is_behind_a_queue(NicRef one, NicRef other) const {
  return leaf_of(one) != leaf_of(other) &&
         (busy_leaves.contains({one.nic, leaf_of(one)}) || busy_leaves.contains({other.nic, leaf_of(other)}));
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
  // A slow NIC holds the other traffic back too.
  const auto room_gbps = [&](NicRef ref, bool sending, EndFacts& facts) {
    const NicTruth& own = truth[ref.node][ref.nic];
    const double capacity = capacity_gbps(ref, sending);
    const double wanted = own.foreign_gbps > 0 && uniform() < own.foreign_chance ? own.foreign_gbps : 0;
    const double gbps = wanted * (sending ? own.send_share : own.receive_share);
    facts.traffic = {.watched_s = window_s, .port_bytes = static_cast<std::uint64_t>(gbps * 1e9 / 8 * window_s)};
    return capacity - gbps;
  };
  double gbps = room_gbps(from, true, pulls ? outcome.server : outcome.client);
  gbps = std::min(gbps, room_gbps(to, false, pulls ? outcome.client : outcome.server));
  if (one_qp_share < 1) {
    gbps =
        std::min(gbps, node::line_rate_gbps(nic(from.node, from.nic)).value_or(gbps) * one_qp_share * measurement.qps);
  }
  if (gpu_memory && measurement.purpose == Purpose::measure) gbps *= gpu_share;
  if (background_chance > 0 && uniform() < background_chance) gbps *= 0.3 + 0.6 * uniform();
  const double sender_noise = real_noise ? real_noise_now(from) : std::max(0.1, 1 + noise * gaussian());
  outcome.bandwidth_gbps = gbps * (real_noise ? std::min(sender_noise, real_noise_now(to)) : sender_noise);
  if (const double loss = truth[from.node][from.nic].send_loss; loss > 0) {
    (pulls ? outcome.server : outcome.client).counters["packet_seq_err"] = lost_packets(loss, gbps);
  }
}

Outcome SimulatedFabric::alone(const Measurement& measurement, bool gpu_memory) {
  const auto [from, to] = sender_and_receiver(measurement);
  const NicTruth& sender = truth[from.node][from.nic];
  const NicTruth& receiver = truth[to.node][to.nic];
  Outcome outcome{.mtu_bytes = 4096, .duration_s = window_s, .at_s = elapsed_s};
  const double link_share = links.contains({from, to}) ? links[{from, to}] : 1;
  const bool queues = is_behind_a_queue(from, to);
  const double delay_us = sender.delay_us + receiver.delay_us + (queues ? queue_us : 0);
  if (link_share == 0 || (from.nic == to.nic && leaves_apart.contains({from.nic, leaf_of(from), leaf_of(to)})) ||
      sender.dead || receiver.dead || sender.network != receiver.network) {
    fail(outcome, FailureKind::unreachable, {}, "no answer");
  } else if (!measurement.is_check() && is_latency(measurement.test)) {
    const double us = ((leaf_of(from) == leaf_of(to) ? 3 : 8) + delay_us) * std::max(0.1, 1 + noise * gaussian());
    outcome.latency_us = LatencyFigures{.min = 0.9 * us, .median = us, .mean = us};
  } else if (measurement.is_check()) {
    if (measurement.finds_leaf && (paths.routers_answer || leaf_of(from) == leaf_of(to)))
      outcome.same_leaf = leaf_of(from) == leaf_of(to);
  } else {
    outcome.delay_us = (measurement.transport == Transport::tcp ? 30 : 10) + delay_us;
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
    ends.delay_us = 10 + truth[client.node][client.nic].delay_us + truth[server.node][server.nic].delay_us;
    ends.queue_us = is_behind_a_queue(client, server) ? queue_us : 0;
    return paths.sweep(measurement, ends, outcome);
  }
  const CableTruth met = paths.worst_path(measurement, ends, outcome.flows);
  if (outcome.bandwidth_gbps) *outcome.bandwidth_gbps *= met.share / (1 + 20 * met.loss);
  // A sender counts what it sends again, wherever that was lost.
  if (outcome.bandwidth_gbps && met.loss > 0) {
    outcome.client.counters["packet_seq_err"] +=
        lost_packets(met.loss / static_cast<double>(outcome.flows.labels.size()), *outcome.bandwidth_gbps);
  }
  if (!met.dead && !(met.small_mtu && outcome.bandwidth_gbps)) return;
  fail(outcome, met.dead ? FailureKind::unreachable : FailureKind::broken, {}, "no answer");
}

// The coordinator's own code then tells other traffic from ours, as in a real run.
void SimulatedFabric::count_own_traffic(const Measurement& measurement, Outcome& outcome) {
  const auto bytes = static_cast<std::uint64_t>(outcome.bandwidth_gbps.value_or(0) * 1e9 / 8 * window_s);
  outcome.client.traffic.own_payload_bytes = bytes;
  for (EndFacts* end : {&outcome.client, &outcome.server}) end->traffic.port_bytes += bytes + bytes / 50;
  coordinator::note_foreign_traffic(measurement, nic(measurement.server.node, measurement.server.nic),
                                    nic(measurement.client.node, measurement.client.nic), outcome);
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
  outcome = {.failure = Failure{kind, side, reason}, .at_s = outcome.at_s, .flows = outcome.flows};
}

}  // namespace rdma_probe::plan
