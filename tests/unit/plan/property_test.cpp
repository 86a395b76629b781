#include <fmt/format.h>

#include "coordinator/conclusion.hpp"
#include "simulated_fabric.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plan {
namespace {

bool names(const Finding& finding, NicRef ref) {
  return finding.node == fmt::format("n{}", ref.node) &&
         (!finding.device || finding.device == fmt::format("nic{}", ref.nic));
}

// Gives the NICs that it spoiled.
std::vector<NicRef> spoil_at_random(SimulatedFabric& fabric, std::mt19937& random) {
  std::vector<NicRef> bad;
  const auto one_in = 3 + random() % 12;
  fabric.for_each_nic([&](InventoryNic& entry, NicRef ref) {
    if (random() % one_in != 0) return;
    NicTruth& truth = fabric.truth[ref.node][ref.nic];
    const auto kind = random() % 6;
    if (kind == 0) truth.dead = true;
    if (kind == 1) entry.nic.state = "down";
    if (kind == 2) truth.send_loss = 0.03;
    if (kind == 3 || kind == 5) truth.send_share = 0.5;
    if (kind == 4 || kind == 5) truth.receive_share = 0.5;
    bad.push_back(ref);
  });
  return bad;
}

// Through JSON, and without the findings that were saved.
RunRecord judged_again(const RunRecord& result) {
  RunRecord saved = saved_and_read(result);
  saved.findings = saved.warnings = {};
  return coordinator::judge_again(std::move(saved));
}

TEST_CASE(
    "whatever the job, the faults and the mishaps, a run ends and no good NIC or node is named, also in a replay") {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    const std::uint32_t node_count = 1 + random() % 12;
    const std::uint32_t rail_count = 1 + random() % 4;
    SimulatedFabric fabric(node_count, rail_count, static_cast<Addressing>(random() % 6), seed);
    if (random() % 3 == 0) fabric.add_switches(1 + random() % 4, 2);
    const std::vector<NicRef> bad = spoil_at_random(fabric, random);
    if (random() % 5 == 0) fabric.nodes[random() % node_count].absence = Absence{"no-agent", "it never came"};
    const std::uint32_t lost_node = random() % (5 * node_count);
    const std::size_t lost_at_look = 1 + random() % 5;
    const std::size_t stopped_at_look = 1 + random() % 30;
    fabric.tamper = [&](const Measurement& made, Outcome& outcome) {
      if (fabric.looks + 1 >= stopped_at_look) return fail(outcome, FailureKind::interrupted);
      if (fabric.looks + 1 < lost_at_look || (made.server.node != lost_node && made.client.node != lost_node)) return;
      fail(outcome, FailureKind::agent_lost, made.server.node == lost_node ? Side::server : Side::client);
    };
    PlanSettings settings{.mode = static_cast<Mode>(random() % 4)};
    if (random() % 4 == 0) settings.min_gbps = 300;
    settings.gpu_memory = random() % 8 == 0;

    const RunRecord result = fabric.assess(settings);
    CAPTURE(seed, summaries(result.findings));
    REQUIRE(fabric.disturbed_retests == 0);
    REQUIRE(fabric.measurements_known_dead == 0);
    REQUIRE((result.verdict != Verdict::untested || !result.warnings.empty()));
    REQUIRE((!bad.empty() || result.findings.empty()));
    if (seed % 8 == 0) {
      const RunRecord again = judged_again(result);
      REQUIRE(summaries(again.findings) == summaries(result.findings));
      REQUIRE(summaries(again.warnings) == summaries(result.warnings));
    }
    for (const Finding& finding : result.findings) {
      if (finding.kind != FindingKind::nic && finding.kind != FindingKind::node) continue;
      CAPTURE(finding.reason);
      REQUIRE(std::any_of(bad.begin(), bad.end(), [&](NicRef ref) { return names(finding, ref); }));
    }
  }
}

}  // namespace
}  // namespace rdma_probe::plan
