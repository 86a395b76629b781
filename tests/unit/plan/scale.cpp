// Drives the planner and judge on large simulated fabrics, and holds them to their promises.
// Usage: plan_scale NODES SEEDS [SCENARIO...]

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/text.hpp"
#include "scoring.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::uint32_t rails = 8;

struct Scenario {
  std::string_view name;
  double least_named_share;
  double bad_share;
  void (*prepare)(SimulatedFabric&);
};

void congest(SimulatedFabric& fabric) {
  fabric.taper = 3;
  fabric.pcie_uplink_share = 1.2;
  fabric.background_chance = 0.1;
  for (std::size_t node = 7; node < fabric.nodes.size(); node += 20)
    fabric.truth[node][node % rails].foreign_gbps = 150;
}

constexpr Scenario scenarios[] = {
    {"healthy", 1, 0, [](SimulatedFabric&) {}},
    {"plain", 0.999, 0.05, [](SimulatedFabric&) {}},
    {"switches", 0.999, 0.05, [](SimulatedFabric& fabric) { fabric.add_switches(32, 16); }},
    {"storage", 0.999, 0.05,
     [](SimulatedFabric& fabric) {
       fabric.add_rail(Addressing::infiniband, 200);
       fabric.add_rail(Addressing::flat, 100);
     }},
    {"tapered", 0.99, 0.05, [](SimulatedFabric& fabric) { fabric.add_switches(32, 16), fabric.taper = 3; }},
    {"background", 0.3, 0.05, [](SimulatedFabric& fabric) { fabric.background_chance = 0.2; }},
    {"congested", 0.3, 0.05, [](SimulatedFabric& fabric) { fabric.add_switches(32, 16), congest(fabric); }},
    {"congested-unmapped", 0.3, 0.05,
     [](SimulatedFabric& fabric) { fabric.add_switches(32, 16, false), congest(fabric); }},
};

// A quarter of the bad NICs are dead. The rest are at 50 to 80%, one way or both.
std::set<NicRef> spoil_nics(SimulatedFabric& fabric, double bad_share, unsigned seed) {
  std::mt19937 random(seed);
  std::set<NicRef> bad;
  fabric.for_each_nic([&](InventoryNic&, NicRef ref) {
    if (static_cast<double>(random() % 10000) >= bad_share * 10000) return;
    NicTruth& truth = fabric.truth[ref.node][ref.nic];
    const double share = 0.5 + 0.01 * static_cast<double>(random() % 31);
    const auto kind = random() % 4;
    truth.dead = kind == 0;
    if (kind != 1) truth.send_share = share;
    if (kind != 2) truth.receive_share = share;
    bad.insert(ref);
  });
  return bad;
}

bool run_scenario(const Scenario& scenario, std::uint32_t node_count, unsigned seed) {
  SimulatedFabric fabric(node_count, rails, Addressing::subnet_per_rail, seed);
  scenario.prepare(fabric);
  const std::set<NicRef> bad = spoil_nics(fabric, scenario.bad_share, seed + 1000);
  const Score score = run_and_score(fabric, bad);

  const bool thorough =
      static_cast<double>(score.named) >= scenario.least_named_share * static_cast<double>(bad.size());
  const bool passed =
      score.falsely_accused == 0 && fabric.disturbed_retests == 0 && fabric.measurements_known_dead == 0 && thorough;
  fmt::print(
      "{:<4} {:<18} seed {}: {} of {} named, {} falsely, {} looks, {} measurements in {:.0f} turns, {:.3f} s of CPU\n",
      passed ? "ok" : "FAIL", scenario.name, seed, score.named, bad.size(), score.falsely_accused, score.rounds,
      score.measurements, fabric.elapsed_s / fabric.measurement_s, score.cpu_s);
  return passed;
}

int run_scenarios(const std::vector<std::string_view>& arguments) {
  const auto node_count = arguments.size() < 2 ? std::nullopt : parse_number<std::uint32_t>(arguments[0]);
  const auto seeds = arguments.size() < 2 ? std::nullopt : parse_number<unsigned>(arguments[1]);
  int runs = 0;
  int failures = 0;
  for (const Scenario& scenario : scenarios) {
    if (!node_count || !seeds) break;
    if (arguments.size() > 2 && std::count(arguments.begin(), arguments.end(), scenario.name) == 0) continue;
    for (unsigned seed = 1; seed <= *seeds; ++seed, ++runs)
      failures += run_scenario(scenario, *node_count, seed) ? 0 : 1;
  }
  if (runs == 0) {
    fmt::print(stderr, "usage: plan_scale NODES SEEDS [SCENARIO...]\n");
    return 2;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} MiB at most, with the simulated fabric\n", usage.ru_maxrss / 1024);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace rdma_probe::plan

int main(int argc, char** argv) { return rdma_probe::plan::run_scenarios({argv + 1, argv + argc}); }
