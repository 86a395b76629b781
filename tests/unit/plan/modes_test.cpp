#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "mooncake_sample.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

// "0.1<1.1": NIC 1 of node 1 drives NIC 1 of node 0.
Lines links_measured(const RunRecord& result, Test test = Test::write_bw) {
  Lines links;
  for (const Trial& trial : result.trials) {
    const Measurement& made = trial.measurement;
    if (made.test != test || made.purpose != Purpose::measure || made.retest) continue;
    links.push_back(fmt::format("{}.{}<{}.{}", made.server.node, made.server.nic, made.client.node, made.client.nic));
  }
  std::sort(links.begin(), links.end());
  return links;
}

// Of the NICs that took part: the fewest different peers that any of them sent to or received from.
std::size_t fewest_peers(const RunRecord& result, std::size_t nic_count) {
  std::map<std::pair<NicRef, Side>, std::set<std::uint32_t>> peers;
  for (const Trial& trial : result.trials) {
    const Measurement& made = trial.measurement;
    if (made.purpose != Purpose::measure || made.retest || !trial.outcome.bandwidth_gbps) continue;
    peers[{made.server, Side::server}].insert(made.client.node);
    peers[{made.client, Side::client}].insert(made.server.node);
  }
  std::size_t fewest = peers.size() == 2 * nic_count ? 99 : 0;
  for (const auto& entry : peers) fewest = std::min(fewest, entry.second.size());
  return fewest;
}

long turns_of(const SimulatedFabric& fabric) { return std::lround(fabric.elapsed_s / fabric.measurement_s); }

TEST_CASE("a healthy pair takes three measurements' time, and a routed one a fourth to sweep") {
  const Addressing addressing =
      GENERATE(Addressing::subnet_per_rail, Addressing::flat, Addressing::routed, Addressing::infiniband);
  SimulatedFabric fabric(2, 2, addressing);
  const RunRecord result = fabric.assess();
  CHECK(result.mode == Mode::pair);
  CHECK(result.verdict == Verdict::healthy);
  CHECK(result.warnings.empty());
  CHECK(turns_of(fabric) == (addressing == Addressing::routed ? 4 : 3));
  CHECK(links_measured(result) == Lines{"0.0<1.0", "0.1<1.1"});
  CHECK(result.trials.size() == 2 * 3);
}

TEST_CASE("rails follow subnets before names and slots") {
  SimulatedFabric fabric(2, 2);
  std::swap(fabric.nic(1, 0).addresses, fabric.nic(1, 1).addresses);
  std::swap(fabric.truth[1][0], fabric.truth[1][1]);
  CHECK(links_measured(fabric.assess()) == Lines{"0.0<1.1", "0.1<1.0"});
  CHECK(fabric.waits_for_a_timeout == 0);
}

TEST_CASE("InfiniBand nodes that are cabled in another order are paired as cabled") {
  const std::uint32_t node_count = GENERATE(2, 3, 8);
  SimulatedFabric fabric(node_count, 3, Addressing::infiniband);
  for (std::uint32_t node = node_count / 2; node < node_count; ++node) {
    std::rotate(fabric.truth[node].begin(), fabric.truth[node].begin() + 1, fabric.truth[node].end());
  }
  const RunRecord result = fabric.assess();
  CHECK(result.verdict == Verdict::healthy);
  CHECK(result.warnings.empty());
  CHECK(fabric.waits_for_a_timeout == (node_count == 8 ? 3 : 2));
  if (node_count == 2) CHECK(links_measured(result) == Lines{"0.0<1.2", "0.1<1.0", "0.2<1.1"});
  if (node_count > 2) CHECK(fewest_peers(result, node_count * 3) >= 2);

  fabric.truth[node_count - 1][0].send_share = 0.5;
  if (node_count == 8) CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n7 nic0 send"});
}

TEST_CASE("pair mode gives an odd last node a peer too") {
  const RunRecord result = SimulatedFabric(5, 1).assess({.mode = Mode::pair});
  CHECK(links_measured(result) == Lines{"0.0<1.0", "0.0<4.0", "2.0<3.0"});
}

TEST_CASE("a single node tests each NIC against itself") {
  SimulatedFabric fabric(1, 2);
  const RunRecord result = fabric.assess({.mode = GENERATE(Mode::pair, Mode::scan, Mode::full)});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(links_measured(result) == Lines{"0.0<0.0", "0.1<0.1"});
  CHECK_THAT(join(result.notes, " "), Mentions("no cable was exercised"));
  fabric.truth[0][1].send_share = 0.4;
  CHECK(summaries(fabric.assess().findings) == Lines{"nic slow n0 nic1"});
  fabric.truth[0][1].dead = true;
  CHECK(summaries(fabric.assess().findings) == Lines{"nic unreachable n0 nic1"});
}

TEST_CASE("in a scan every NIC sends to and receives from two peers, in the same time at any size") {
  const std::uint32_t node_count = GENERATE(3, 4, 5, 6, 7, 33, 200);
  SimulatedFabric fabric(node_count, 2);
  if (GENERATE(false, true)) fabric.add_switches(3, 2);
  const RunRecord result = fabric.assess();
  CHECK(result.mode == Mode::scan);
  CHECK(result.verdict == Verdict::healthy);
  CHECK(turns_of(fabric) <= 6);
  CHECK(fewest_peers(result, node_count * 2) >= 2);
  CHECK(fabric.assess({.max_concurrent = 2}).verdict == Verdict::healthy);
  CHECK(fabric.most_at_once == 2);
}

TEST_CASE("a scan gives each NIC a peer on its own leaf and one across the top switch") {
  SimulatedFabric fabric(64, 1);
  fabric.add_switches(8, 4);
  std::map<std::uint32_t, std::set<std::string>> ways;
  for (const Trial& trial : fabric.assess().trials) {
    const std::uint32_t server = trial.measurement.server.node;
    const std::uint32_t client = trial.measurement.client.node;
    ways[server].insert(server / 8 == client / 8 ? "leaf" : server / 32 == client / 32 ? "pod" : "core");
  }
  for (std::uint32_t node = 0; node < 64; ++node) CHECK(ways[node] == std::set<std::string>{"core", "leaf"});
}

TEST_CASE("the neighbours of dead NICs get new peers") {
  SimulatedFabric fabric(12, 1);
  for (const int node : {2, 4, 5, 9}) fabric.truth[node][0].dead = true;
  const RunRecord result = fabric.assess();
  CHECK(result.findings.size() == 4);
  CHECK(fewest_peers(result, 8) >= 2);
  CHECK(fabric.measurements_known_dead == 0);
}

TEST_CASE("full mode measures every pair of nodes in N-1 turns for each test") {
  const std::uint32_t node_count = GENERATE(2, 5, 8);
  SimulatedFabric fabric(node_count, 1);
  const RunRecord result = fabric.assess({.mode = Mode::full});
  const Lines links = links_measured(result);
  CHECK(links.size() == node_count * (node_count - 1));
  CHECK(std::set(links.begin(), links.end()).size() == links.size());
  CHECK(turns_of(fabric) <= 2 * (node_count + node_count % 2 * 2));
}

TEST_CASE("a matrix of separate rails is healthy, keeps its dead cells, and waits for them once") {
  SimulatedFabric fabric(2, 3);
  const RunRecord result = fabric.assess({.mode = Mode::matrix});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(result.warnings.empty());
  CHECK(fabric.waits_for_a_timeout == 1);
  CHECK(result.trials.size() == 6 + 3 * 2 + 1);
  for (const Trial& trial : result.trials) {
    const bool same_rail = trial.measurement.server.nic == trial.measurement.client.nic;
    CHECK(trial.matched == same_rail);
    CHECK(trial.outcome.failure.has_value() == !same_rail);
  }
}

TEST_CASE("in a matrix a NIC that reaches nothing is a fault, and named if its counterpart works") {
  SimulatedFabric flat(2, 2, Addressing::flat);
  flat.truth[1][1].dead = true;
  CHECK(summaries(flat.assess({.mode = Mode::matrix}).findings) == Lines{"nic unreachable n1 nic1"});

  SimulatedFabric separate(2, 2);
  separate.truth[1][1].dead = true;
  CHECK(summaries(separate.assess({.mode = Mode::matrix}).findings) == Lines{"link unreachable n0 nic1 n1 nic1"});
  separate.truth[1][0].dead = true;
  CHECK(separate.assess({.mode = Mode::matrix}).verdict == Verdict::faulty);
}

TEST_CASE("a dead cell is a warning where the rails are one network, and nothing where they are apart") {
  SimulatedFabric joined(2, 3, GENERATE(Addressing::flat, Addressing::efa));
  joined.tamper = [](const Measurement& made, Outcome& outcome) {
    if (joins(made, {0, 0}, {1, 2})) fail(outcome, FailureKind::unreachable);
  };
  const RunRecord result = joined.assess({.mode = Mode::matrix});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(summaries(result.warnings) == Lines{"link partly-reachable n0 nic0 n1 nic2"});
  CHECK(summaries(SimulatedFabric(2, 3, Addressing::infiniband).assess({.mode = Mode::matrix}).warnings) == no_lines);
}

TEST_CASE("nodes with nothing in common are untested, and it says why") {
  SimulatedFabric fabric(2, 1, Addressing::efa);
  fabric.nic(1, 0).kind = NicKind::infiniband;
  const RunRecord result = fabric.assess({.mode = GENERATE(Mode::pair, Mode::matrix)});
  CHECK(result.verdict == Verdict::untested);
  CHECK(result.warnings.at(0).code == Cause::no_peer);
  CHECK(fabric.looks == 0);
}

TEST_CASE("the matrix's matching avoids delayed pairs") {
  SimulatedFabric fabric(2, 2, Addressing::flat);
  fabric.tamper = [](const Measurement& made, Outcome& outcome) {
    if (outcome.latency_us && joins(made, {0, 0}, {1, 0}))
      outcome.latency_us = LatencyFigures{.min = 900, .median = 900, .mean = 900};
  };
  const RunRecord result = fabric.assess({.mode = Mode::matrix});
  CHECK(result.verdict == Verdict::healthy);
  CHECK(result.trials.size() == 8 + 1);
  for (const Trial& trial : result.trials) CHECK(trial.matched == !trial.rail);
}

TEST_CASE("Mooncake's healthy 8 x 8 sample raises no finding in any mode") {
  const auto sample = read_mooncake_sample();
  if (!sample) return;
  SimulatedFabric fabric(2, 0);
  for (int rail = 0; rail < 8; ++rail) fabric.add_rail(Addressing::flat, 200);
  const Mode mode = GENERATE(Mode::pair, Mode::matrix, Mode::scan);
  // Each shift puts other cells on the rails.
  const std::uint32_t shift = GENERATE(0, 1, 2, 3, 4, 5, 6, 7);
  fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
    const auto [first, second] = std::minmax(made.server, made.client);
    const std::size_t cell = second.nic * 8 + (first.nic + shift) % 8;
    const double us = sample->cells[cell].latency_us.value();
    if (outcome.bandwidth_gbps) outcome.bandwidth_gbps = sample->bandwidth_gbps[cell];
    if (outcome.latency_us) outcome.latency_us = LatencyFigures{.min = us, .median = us, .mean = us};
  };
  CAPTURE(mode, shift);
  CHECK(summaries(fabric.assess({.mode = mode}).findings) == no_lines);
}

}  // namespace
}  // namespace rdma_probe::plan
