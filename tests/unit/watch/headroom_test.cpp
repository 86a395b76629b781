#include "watch/headroom.hpp"

#include "made_up_jobs.hpp"
#include "support/catch.hpp"
#include "watch/peak_meter.hpp"

namespace rdma_probe::watch {
namespace {

JobSample lock_step_job(int node_count, double gbps) {
  JobSample job = rdma_job(node_count, 1);
  for (NodeSample& node : job.nodes) node.nics[0].send_gbps = node.nics[0].receive_gbps = gbps;
  return job;
}

TEST_CASE("in lock step the NIC without room to spare is a fault") {
  const int node_count = GENERATE(3, 4, 12, 64);
  const double gbps = GENERATE(133.0, 267.0);
  const auto [most_gbps, verb] =
      GENERATE_COPY(std::pair(std::array{gbps, gbps}, "carries"), std::pair(std::array{gbps, 400.0}, "sends"),
                    std::pair(std::array{400.0, gbps}, "receives"));
  JobSample job = lock_step_job(node_count, gbps);
  add_bursts(job, {{1, most_gbps}});
  const Ranking ranking = rank_nics(job, {});
  CHECK(standing_out(job) == "gpu1 slow");
  CHECK(ranking.verdict == Verdict::faulty);
  CHECK(ranking.nics[0].reason.value_or("") == fmt::format("{} at most {:.0f}% of peers' peak", verb, gbps / 4));
}

TEST_CASE("slow neighbours are both named, the slower first") {
  JobSample job = lock_step_job(8, 100);
  add_bursts(job, {{3, {250, 250}}, {4, {100, 100}}});
  CHECK(standing_out(job) == "gpu4 slow, gpu3 slow");
}

TEST_CASE("a NIC that the job uses less, or that had poor bursts but one good, is not slow") {
  JobSample job = lock_step_job(8, 200);
  job.nodes[2].nics[0].send_gbps = job.nodes[2].nics[0].receive_gbps = 20;
  for (Burst& burst : add_bursts(job, {}).bursts) {
    if (burst.from == 5 && burst.round < 3) burst = {burst.from, burst.to, burst.round, 10, {210, 210}};
  }
  CHECK(standing_out(job).empty());
  CHECK(rank_nics(job, {}).verdict == Verdict::healthy);
}

TEST_CASE("bursts that could not fill the ports prove neither fault nor health") {
  JobSample job = lock_step_job(6, 100);
  SECTION("one node had no core for them") {
    for (Burst& burst : add_bursts(job, {{1, {100, 100}}}).bursts) {
      if (burst.from == 1 || burst.to == 1) burst.trouble = "no core";
    }
  }
  SECTION("none got through") {
    for (Burst& burst : add_bursts(job, {}).bursts)
      burst = {burst.from, burst.to, burst.round, std::nullopt, {100, 100}, "a firewall"};
  }
  SECTION("all stay far under the line rate") {
    BurstGroup& group = add_bursts(job, {});
    group.line_gbps = 400;
    for (Burst& burst : group.bursts) burst = {burst.from, burst.to, burst.round, 50, {100, 100}};
  }
  SECTION("two NICs without a line rate") {
    job.nodes.resize(2);
    add_bursts(job, {{1, {100, 100}}});
  }
  CHECK(standing_out(job).empty());
  CHECK(rank_nics(job, {}).verdict == Verdict::untested);
}

TEST_CASE("where the hosts limit every burst, a port with less of the job's traffic is no fault") {
  JobSample job = lock_step_job(6, 30);
  job.nodes[1].nics[0].send_gbps = job.nodes[1].nics[0].receive_gbps = 5;
  for (Burst& burst : add_bursts(job, {}).bursts)
    burst = {burst.from, burst.to, burst.round, 25, {burst.from == 1 ? 30.0 : 55.0, burst.to == 1 ? 30.0 : 55.0}};
  CHECK(rank_nics(job, {}).verdict == Verdict::untested);
}

TEST_CASE("a peak is never overstated by a reading that was held up") {
  constexpr std::uint64_t bytes_per_ms = 125'000;  // 1 Gb/s
  const Clock::time_point start;
  PeakFinder finder;
  for (std::uint64_t ms = 0; ms <= 400; ms += 10) {
    const std::uint64_t late_ms = ms == 400 ? 70 : 0;
    const Clock::time_point began = start + static_cast<int>(ms) * 1ms;
    finder.add(began, began + static_cast<int>(late_ms) * 1ms,
               {(ms + late_ms) * bytes_per_ms, std::min<std::uint64_t>(ms, 50) * bytes_per_ms});
  }
  const Peak peak = finder.take(start + 470ms);
  CHECK(peak.send_gbps == Approx(1));
  CHECK(peak.receive_gbps == Approx(0.5));
  CHECK(peak.longest_gap_s == Approx(0.08));
  CHECK(finder.take(start + 470ms).send_gbps == 0);
}

}  // namespace
}  // namespace rdma_probe::watch
