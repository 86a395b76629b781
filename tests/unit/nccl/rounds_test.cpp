// The planner and the judge of collectives, on made-up results.

#include <cmath>

#include "base/text.hpp"
#include "coordinator/conclusion.hpp"
#include "coordinator/size_ladder.hpp"
#include "plan/collectives.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double nic_gbps = 390;
constexpr double round_s = 2;

// Its share of the usual rate in a communicator: 0 hangs, and under 0 gives wrong sums.
using Speed = std::function<double(std::uint32_t node, const Communicator&, std::uint32_t round)>;

// Nodes like a DGX H100, after a scan that found their NICs good.
RunRecord scanned_job(std::uint32_t node_count, std::uint32_t gpus) {
  RunRecord run;
  run.settings.mode = Mode::nccl;
  for (std::uint32_t node = 0; node < node_count; ++node) {
    Inventory& added = run.nodes.emplace_back(Inventory{.name = fmt::format("n{}", node), .cores = 64});
    added.nccl.emplace({.library = "libnccl.so.2", .version = "2.28.9", .network = "IB"}).gpus.resize(gpus);
    added.nics.push_back({{.name = "mlx5_0",
                           .kind = NicKind::infiniband,
                           .state = "active",
                           .rate_gbps = 400,
                           .addresses = {{AddressType::infiniband, fmt::format("fe80::{:x}", node + 1), 0, 64}}}});
  }
  for (std::uint32_t node = 0; node < node_count; ++node) {
    for (const std::uint32_t peer : {(node + 1) % node_count, (node + node_count - 1) % node_count})
      run.trials.push_back(
          {{.server = {peer, 0}, .client = {node, 0}, .size_bytes = 65536}, {.bandwidth_gbps = nic_gbps}});
  }
  return run;
}

struct Played {
  RunRecord run;
  std::uint32_t rounds = 0;

  std::string findings() const {
    std::vector<std::string> all;
    for (const Finding& each : run.findings)
      all.push_back(each.code.name() + " " + each.node.value_or(each.kind.name()));
    std::sort(all.begin(), all.end());
    return join(all, ", ");
  }
};

Played play(std::uint32_t node_count, std::uint32_t gpus, const Speed& speed) {
  Probe probe(scanned_job(node_count, gpus));
  std::uint32_t round = 0;
  for (;; ++round, probe.judge_again()) {
    const std::vector<Communicator> next = next_communicators(probe.fabric, probe.diagnosis.conclusions);
    if (next.empty()) break;
    REQUIRE(round < 200);
    for (const Communicator& each : next) {
      const std::uint32_t per_node = each.gpu ? 1 : gpus;
      Collective made{.scope = each.scope,
                      .gpu = each.gpu,
                      .split = each.split,
                      .round = round,
                      .ranks = static_cast<std::uint32_t>(per_node * each.nodes.size()),
                      .nics_per_node = per_node,
                      .at_s = round * round_s};
      double share = 1;
      for (const std::uint32_t node : each.nodes) {
        made.nodes.push_back(probe.evidence.nodes[node].name);
        share = std::min(share, speed(node, each, round));
      }
      if (share <= 0) made.error_kind = share < 0 ? FailureKind::corrupt : FailureKind::broken;
      if (share > 0) made.bus_gbytes_per_s = share * (each.scope == CollectiveScope::node ? 482 : per_node * 42);
      probe.evidence.collectives.push_back(std::move(made));
    }
  }
  return {coordinator::conclude(probe), round};
}

Speed one_bad(std::uint32_t bad, CollectiveScope from, double share) {
  return [=](std::uint32_t node, const Communicator& each, std::uint32_t) {
    return node == bad && each.scope >= from && each.gpu.value_or(3) == 3 ? share : 1;
  };
}

}  // namespace

TEST_CASE("a healthy job takes three rounds at any size") {
  for (const std::uint32_t nodes : {2, 3, 64, 4096}) {
    const Played played = play(nodes, 8, one_bad(0, CollectiveScope::node, 1));
    CHECK(std::tuple(played.run.verdict, played.run.warnings.size(), played.rounds) ==
          std::tuple(Verdict::healthy, 0U, 3U));
  }
}

TEST_CASE("one bad node is named, in rounds that grow with the logarithm of the job at most") {
  const auto [from, share, code] =
      GENERATE(table<CollectiveScope, double, std::string>({{CollectiveScope::node, 0.5, "slow-collective"},
                                                            {CollectiveScope::rail, 0.5, "slow-collective"},
                                                            {CollectiveScope::job, 0.5, "slow-collective"},
                                                            {CollectiveScope::job, 0, "broken"},
                                                            {CollectiveScope::job, -1, "corrupt"}}));
  for (const std::uint32_t nodes : {3, 4, 13, 256, 4096}) {
    CAPTURE(nodes, from, share);
    if (nodes == 4096 && (from != CollectiveScope::job || share < 0)) continue;
    const Played played = play(nodes, 8, one_bad(nodes - 2, from, share));
    CHECK(played.findings() == fmt::format("{} n{}", code, nodes - 2));
    CHECK(played.run.nodes_standing(NicStatus::good).size() == nodes - 1);
    CHECK(played.rounds <= 8 + std::log2(nodes));
  }
}

TEST_CASE("several bad nodes are each named") {
  for (const std::uint32_t nodes : {4, 9, 64}) {
    const Played played = play(nodes, 4, [](std::uint32_t node, const Communicator& each, std::uint32_t) {
      return each.scope != CollectiveScope::job ? 1 : node == 0 ? 0.3 : node == 2 ? 0 : 1;
    });
    CHECK(played.findings() == "broken n2, slow-collective n0");
  }
}

TEST_CASE("what all nodes share is named as one") {
  const auto findings = [](std::uint32_t nodes, const auto& share_of) {
    return play(nodes, 4, [&](std::uint32_t, const Communicator& each, std::uint32_t) { return share_of(each); })
        .findings();
  };
  for (const std::uint32_t nodes : {2, 3, 16}) {
    CAPTURE(nodes);
    CHECK(findings(nodes, [](auto& each) { return each.gpu == 1U ? 0.5 : 1; }) == "slow-collective rail");
    CHECK(findings(nodes, [](auto& each) { return each.gpu == 1U ? 0 : 1; }) == "broken rail");
    // A container without its network plugin gave 5.4 GB/s in place of 123.
    CHECK(findings(nodes, [](auto& each) { return each.nodes.size() > 1 ? 5.4 / 123 : 1; }) ==
          "slow-collective fabric");
    CHECK(findings(nodes, [](auto& each) { return each.nodes.size() > 1 ? 0.55 : 1; }).empty());
  }
}

TEST_CASE("what no part accounts for is not erased") {
  const auto once = [](double share) {
    return play(8, 1,
                [=](std::uint32_t node, auto&, std::uint32_t round) { return node == 5 && round == 0 ? share : 1; })
        .run;
  };
  CHECK((once(0).verdict == Verdict::untested && once(0).nodes_standing(NicStatus::good).empty()));
  CHECK(once(-1).verdict == Verdict::faulty);
  const RunRecord dipped = once(0.2);
  CHECK(std::pair(dipped.verdict, dipped.warnings.at(0).code.name()) ==
        std::pair(Verdict::healthy, std::string("transient")));
  const Played at_scale = play(16, 1, [](auto, const Communicator& each, auto) { return each.split ? 1 : 0.1; });
  CHECK((at_scale.run.verdict == Verdict::untested && at_scale.run.nodes_standing(NicStatus::good).empty()));
  const Played nowhere =
      play(16, 8, [](auto, const Communicator& each, auto) { return each.nodes.size() > 1 ? 0 : 1; });
  CHECK(std::pair(nowhere.run.verdict, nowhere.rounds) == std::pair(Verdict::untested, 4U));
}

TEST_CASE("ten real nodes give no finding") {
  const auto file = sample_data("nccl/public/single-node-summary.csv");
  if (!file) return;
  std::map<std::string, std::vector<double>> peaks;
  for (const std::string& line : split(read_text_file(*file, 1 << 20), "\n")) {
    const std::vector<std::string> cells = split(line, ",");
    if (const auto peak = parse_number<double>(cells.back())) peaks[cells[1] + " " + cells[3]].push_back(*peak);
  }
  REQUIRE(peaks.at("all_reduce_perf 8").size() == 10);
  for (const auto& each : peaks) {
    const Played played = play(each.second.size(), 8, [&](std::uint32_t node, const Communicator& made, std::uint32_t) {
      return made.scope == CollectiveScope::node ? each.second[node] / 490 : 1;
    });
    CHECK(std::tuple(played.run.verdict, played.run.warnings.size(), played.rounds) ==
          std::tuple(Verdict::healthy, 0U, 3U));
  }
}

TEST_CASE("the size grows until the bandwidth decides the time") {
  for (const double bytes_per_s : {2.5e6, 1e9, 5e10, 4e11}) {
    for (const double latency_s : {2e-5, 1e-2}) {
      coordinator::SizeLadder ladder(80, 1 << 30, 0.2);
      const auto time_s = [&] { return latency_s + static_cast<double>(ladder.size_bytes()) / bytes_per_s; };
      int steps = 1;
      while (ladder.climb(time_s())) ++steps;
      CAPTURE(bytes_per_s, latency_s, ladder.size_bytes());
      CHECK((ladder.is_last() && steps <= 6 && ladder.size_bytes() % (80 * 16) == 0 &&
             time_s() * ladder.iterations() < 0.5));
      CHECK((time_s() > 4 * latency_s || ladder.size_bytes() > 1e9));
    }
  }
}

}  // namespace rdma_probe::plan
