// Counts how often the judge is wrong on simulated fabrics of 8 NICs a node, and holds it to the manual's rates.
// Usage: judge_rates RUNS NODES...    or    judge_rates adapters

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "scoring.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::uint32_t rails = 8;
constexpr std::uint32_t nodes_per_leaf = 16;

SimulatedFabric noisy_fabric(std::uint32_t node_count, bool real_noise, unsigned seed) {
  SimulatedFabric fabric(node_count, rails, Addressing::subnet_per_rail, seed);
  fabric.real_noise = real_noise;
  if (node_count > nodes_per_leaf) fabric.add_switches(nodes_per_leaf, 0, seed % 2 == 0);
  return fabric;
}

// From one NIC to 60% of a rail, scattered or side by side under the same switches. Each is dead or at 5 to 50% of its
// speed, one way or both.
std::set<NicRef> spoil_a_rail(SimulatedFabric& fabric, unsigned seed) {
  std::mt19937 random(seed);
  const std::size_t node_count = fabric.nodes.size();
  const std::size_t most = node_count * 6 / 10;
  const std::size_t count = std::array<std::size_t, 3>{1, most, 1 + random() % most}[seed % 3];
  const std::uint32_t rail = random() % rails;
  const bool side_by_side = random() % 2 == 0;
  const bool all_at_half = random() % 4 == 0;
  std::set<NicRef> bad;
  for (std::uint32_t node = random() % node_count; bad.size() < count;) {
    node = (side_by_side ? node + 1 : random()) % node_count;
    if (!bad.insert({node, rail}).second) continue;
    NicTruth& truth = fabric.truth[node][rail];
    const double share = all_at_half ? 0.5 : 0.05 * static_cast<double>(1 + random() % 10);
    const auto kind = all_at_half ? 3 : random() % 6;
    truth.dead = kind == 0;
    if (kind != 1) truth.send_share = share;
    if (kind != 2) truth.receive_share = share;
  }
  return bad;
}

bool count_errors(std::uint32_t node_count, bool real_noise, unsigned runs) {
  std::size_t with_a_finding = 0;
  std::size_t untested = 0;
  double turns = 0;
  for (unsigned seed = 0; seed < runs; ++seed) {
    SimulatedFabric fabric = noisy_fabric(node_count, real_noise, seed);
    const Verdict verdict = run_and_score(fabric, {}).verdict;
    with_a_finding += verdict == Verdict::faulty ? 1 : 0;
    untested += verdict == Verdict::untested ? 1 : 0;
    turns += fabric.elapsed_s / fabric.measurement_s;
  }
  Score total;
  std::size_t bad_count = 0;
  const unsigned faulty_runs = std::max(runs / 5, 3U);
  for (unsigned seed = 0; seed < faulty_runs; ++seed) {
    SimulatedFabric fabric = noisy_fabric(node_count, real_noise, runs + seed);
    const std::set<NicRef> bad = spoil_a_rail(fabric, seed);
    const Score score = run_and_score(fabric, bad);
    bad_count += bad.size();
    total.named += score.named;
    total.falsely_accused += score.falsely_accused;
  }
  const bool passed = with_a_finding * 1000 <= runs + 999 && untested * 100 <= runs &&
                      total.named * 100 >= bad_count * 99 && total.falsely_accused * 1000 <= faulty_runs + 999;
  fmt::print(
      "{:<4} {} nodes, {}: of {} healthy runs {} had a finding and {} were untested, in {:.1f} measurements' "
      "time; in {} faulty runs {} of {} bad NICs were named, with {} other findings\n",
      passed ? "ok" : "FAIL", node_count, real_noise ? noise_origin() : "Gaussian noise", runs, with_a_finding,
      untested, turns / runs, faulty_runs, total.named, bad_count, total.falsely_accused);
  return passed;
}

// The data marks no adapter good or bad, so this only counts.
int replay_adapters() {
  const auto rows = measured_noise_rows();
  if (!rows) throw Error("the measured adapters are not in ../shared/data beside the checkout");
  SimulatedFabric fabric(rows->size(), 1);
  fabric.real_noise = true;
  std::set<NicRef> all;
  for (std::uint32_t node = 0; node < rows->size(); ++node) {
    fabric.truth[node][0].own_noise_row = node;
    all.insert({node, 0});
  }
  const RunRecord result = SimulatedFabric(fabric).assess();
  const auto nics = statuses(result);
  const auto unknown =
      std::count_if(nics.begin(), nics.end(), [](const auto& nic) { return nic.second == NicStatus::unknown; });
  fmt::print("{} of {} adapters were named, and {} left unknown\n", run_and_score(fabric, all).named, rows->size(),
             unknown);
  return 0;
}

int count_all(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1 && arguments[0] == "adapters") return replay_adapters();
  const std::optional<unsigned> runs = arguments.size() < 2 ? std::nullopt : parse_number<unsigned>(arguments[0]);
  bool passed = true;
  for (std::size_t i = 1; i < std::max<std::size_t>(arguments.size(), 2); ++i) {
    const std::uint32_t node_count = runs > 0U ? parse_number<std::uint32_t>(arguments[i]).value_or(0) : 0;
    if (node_count < 3) {
      fmt::print(stderr, "usage: judge_rates RUNS NODES..., with 3 nodes or more; or judge_rates adapters\n");
      return 2;
    }
    for (const bool real_noise : {false, true}) passed &= count_errors(node_count, real_noise, runs.value_or(0));
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace rdma_probe::plan

int main(int argc, char** argv) { return rdma_probe::plan::count_all({argv + 1, argv + argc}); }
