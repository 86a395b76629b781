#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "bench/flow_sampler.hpp"
#include "bench/latency_histogram.hpp"
#include "bench/pattern.hpp"
#include "bench/rate_estimator.hpp"
#include "bench/send_window.hpp"
#include "support/catch.hpp"
#include "transport/completion_error.hpp"

using namespace rdma_probe;
using namespace rdma_probe::bench;
using namespace rdma_probe::transport;

namespace {

constexpr double message_bits = 65536 * 8;
constexpr Pace test_pace{500us, 16, 0.005, 500ms};

Clock::time_point at(double seconds) { return Clock::time_point(from_seconds(seconds)); }

// Completions come at the link's rate, and each is noticed up to `jitter_s` late.
Rate estimate_link(double gbps, double jitter_s, double first_late_s, std::mt19937& random) {
  const double gap_s = message_bits / (gbps * 1e9);
  std::uniform_real_distribution<double> late(0, jitter_s);
  RateEstimator estimator(test_pace, 4, 0, at(first_late_s));
  double now_s = first_late_s;
  for (std::uint64_t count = 1;; ++count) {
    now_s = std::max(now_s, static_cast<double>(count) * gap_s + late(random));
    if (estimator.observe(count, at(now_s))) return estimator.rate();
  }
}

double gbps_of(const Rate& rate) { return static_cast<double>(rate.count) * message_bits / rate.elapsed_s / 1e9; }

// A thread looks at a flow of 1 MB/s every millisecond, until the sampler ends it.
std::vector<std::optional<std::uint64_t>> sample_flow(const std::function<bool(Duration)>& flows,
                                                      const std::function<bool(Duration)>& looks, Duration length) {
  std::vector<std::optional<std::uint64_t>> all;
  const auto take = [&](const Samples& samples) {
    CHECK(samples.start_s == Approx(sample_s * static_cast<double>(all.size())));
    CHECK(samples.bytes.size() <= 10);
    all.insert(all.end(), samples.bytes.begin(), samples.bytes.end());
  };
  FlowSampler sampler(take, at(0), at(0) + length);
  sampler.begin(0, at(0));
  const auto run = [&] {
    std::uint64_t bytes = 0;
    for (Duration now = 1ms; now < 2 * length; now += 1ms) {
      bytes += flows(now) ? 1000 : 0;
      if (looks(now)) sampler.observe(bytes, at(0) + now);
    }
  };
  CHECK_THROWS_AS(run(), WindowEnded);
  sampler.flush();
  return all;
}

}  // namespace

TEST_CASE("the estimate is steady and true on slow and fast links alike") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const Rate slow = estimate_link(0.02, 1e-3, 1e-3, random);
    CHECK(gbps_of(slow) == Approx(0.02).epsilon(0.01));
    CHECK(slow.elapsed_s < 0.55);
    const Rate fast = estimate_link(400, 20e-6, 20e-6, random);
    CHECK(gbps_of(fast) == Approx(400).epsilon(0.01));
    CHECK(fast.steady == true);
    CHECK(fast.elapsed_s < 0.03);
  }
}

TEST_CASE("a start that was noticed late prolongs the measurement instead of inflating it") {
  std::mt19937 random(2);
  CHECK(gbps_of(estimate_link(400, 1e-6, 1e-3, random)) == Approx(400).epsilon(0.01));
}

TEST_CASE("the stated uncertainty covers the truth 19 times in 20, also where the rate wanders") {
  const double memory = GENERATE(0.0, 0.5);
  const std::uint32_t looks = GENERATE(16, 64);
  std::mt19937 random(6);
  std::normal_distribution<double> noise(0, 0.05);
  constexpr int trials = 2000;
  int covered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    RateEstimator estimator({.slice = 1ms, .limit = looks * 1ms}, 1, 0, at(0));
    double count = 0;
    double deviation = noise(random);
    for (int look = 1;; ++look) {
      deviation = memory * deviation + noise(random);
      if (estimator.observe(static_cast<std::uint64_t>(count += 1e6 * (1 + deviation)), at(0) + look * 1ms)) break;
    }
    const Rate rate = estimator.rate();
    covered += std::abs(1e9 * rate.elapsed_s / static_cast<double>(rate.count) - 1) <= rate.uncertainty;
  }
  CAPTURE(memory, looks);
  CHECK(covered > (looks == 16 && memory > 0 ? 0.89 : 0.93) * trials);
  CHECK(covered < 0.98 * trials);
}

TEST_CASE("a rate that never settles ends at the limit and says so") {
  RateEstimator estimator(test_pace, 4, 0, at(0));
  std::uint64_t step = 1;
  while (!estimator.observe(step * step, at(1e-3 * static_cast<double>(step)))) ++step;
  CHECK(estimator.rate().elapsed_s == Approx(0.5));
  CHECK(estimator.rate().steady == false);
  CHECK(estimator.rate().uncertainty > 0.5);
}

TEST_CASE("an early limit ends an unsettled fast link sooner, and leaves a slow link its time") {
  // A stall of 10 ms at the start keeps the estimate rising.
  const auto span_with_gap_s = [](Duration gap) {
    RateEstimator estimator({test_pace.slice, 16, test_pace.goal, test_pace.limit, 80ms, 64}, 4, 0, at(0));
    int count = 1;
    while (!estimator.observe(count, at(0.01) + count * gap)) ++count;
    CHECK(estimator.rate().steady == false);
    return estimator.rate().elapsed_s;
  };
  CHECK(span_with_gap_s(1ms) == Approx(0.08));
  CHECK(span_with_gap_s(5ms) == Approx(0.33));
  CHECK(span_with_gap_s(25ms) == Approx(0.51));
}

TEST_CASE("an early limit does not shorten a duration that was asked for") {
  RateEstimator estimator(Pace{test_pace.slice, 16, test_pace.goal, test_pace.limit, 80ms, 64}.fixed_at(2.0), 4, 0,
                          at(0));
  int count = 1;
  while (!estimator.observe(count, at(0) + count * 1ms)) ++count;
  CHECK(estimator.rate().elapsed_s == Approx(2));
  CHECK_FALSE(estimator.rate().steady);
}

TEST_CASE("samples show a silent link as empty, and say nothing of the time for which the thread was away") {
  const auto always = [](Duration) { return true; };
  const auto outside = [](Duration now) { return now <= 1s || now > 1500ms; };
  const auto silent = sample_flow(outside, always, 2s);
  const auto away = sample_flow(always, outside, 2s);
  REQUIRE(silent.size() == 20);
  REQUIRE(away.size() == 20);
  CHECK_FALSE(silent[0]);
  for (std::size_t index = 1; index < 20; ++index) {
    const bool within = index >= 10 && index < 15;
    CHECK(silent[index] == (within ? 0U : 100'000U));
    CHECK(away[index].has_value() != within);
  }
}

TEST_CASE("a sampler without a window hands on its samples for as long as the flow runs") {
  std::size_t count = 0;
  FlowSampler sampler([&](const Samples& samples) { count += samples.bytes.size(); }, at(0));
  sampler.begin(1, at(0));
  for (int step = 1; step <= 3000; ++step) sampler.observe(1 + 1000 * step, at(0) + step * 1ms);
  CHECK(count == 30);
  CHECK(sampler.rate().count == 3'000'000);
}

TEST_CASE("two flows that wait for each other's acknowledgements both come to fill their links") {
  constexpr double bytes_per_s = 12.5e6;
  std::array windows{SendWindow::against_traffic(128 << 10, UINT64_MAX, at(0)),
                     SendWindow::against_traffic(128 << 10, UINT64_MAX, at(0))};
  std::array<double, 2> completed{1e6, 0};
  for (int step = 1; step <= 2000; ++step) {
    // The larger window sets the round trip of both.
    const double round_trip_s = static_cast<double>(std::max(windows[0].size(), windows[1].size())) / bytes_per_s;
    for (const std::size_t flow : {0, 1}) {
      completed[flow] += static_cast<double>(windows[flow].size()) / round_trip_s / 1000;
      windows[flow].observe(static_cast<std::uint64_t>(completed[flow]), at(0) + step * 1ms);
    }
  }
  CHECK(static_cast<double>(windows[0].size()) == Approx(windows[1].size()).epsilon(0.01));
}

TEST_CASE("the window follows the link, and a burst at the start does not inflate it") {
  SendWindow slow(2, 128, 40ms, at(0));
  for (std::uint64_t count = 1; count <= 40; ++count) {
    slow.observe(count, at(count <= 4 ? 1e-4 * static_cast<double>(count) : 0.026 * static_cast<double>(count - 4)));
    CHECK(slow.size() <= 6);
  }
  SendWindow fast(2, 128, 40ms, at(0));
  fast.observe(200, at(300e-6));
  CHECK(fast.size() == 128);
}

TEST_CASE("latency figures equal those of the sorted samples") {
  std::mt19937 random(3);
  for (const double typical_ns : {700.0, 5e3, 4e5}) {
    std::lognormal_distribution<double> draw(std::log(typical_ns), 0.3);
    LatencyHistogram histogram;
    std::vector<double> samples(20000);
    for (double& sample : samples) histogram.record(static_cast<std::uint64_t>(sample = std::round(draw(random))));
    std::sort(samples.begin(), samples.end());
    const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / 20000;
    double squares = 0;
    for (const double sample : samples) squares += (sample - mean) * (sample - mean);
    const LatencyFigures ns = histogram.figures_us(1000);
    CHECK(ns.min == samples.front());
    CHECK(ns.max == samples.back());
    CHECK(ns.mean == Approx(mean));
    CHECK(ns.stdev == Approx(std::sqrt(squares / 19999)));
    CHECK(ns.median == Approx(samples[9999]).epsilon(0.001));
    CHECK(ns.p999 == Approx(samples[19979]).epsilon(0.001));
  }
}

TEST_CASE("jitter below a microsecond is not rounded away, and a ping-pong is halved") {
  LatencyHistogram histogram;
  for (int i = 0; i < 1000; ++i) histogram.record(i % 2 == 0 ? 1900 : 2100);
  CHECK(histogram.figures_us(0.5).mean == Approx(1));
  CHECK(histogram.figures_us(0.5).stdev == Approx(0.05).epsilon(0.001));
}

TEST_CASE("a pattern names the first changed byte, and another message's does not pass") {
  std::vector<std::byte> bytes(4099);
  fill_pattern(bytes, 77);
  CHECK_NOTHROW(check_pattern(bytes, 77, 0));
  CHECK_THROWS_WITH(check_pattern(bytes, 78, 0), Mentions("offset 0 "));
  for (const std::size_t offset : {4098, 9}) {
    bytes[offset] ^= std::byte{4};
    CHECK_THROWS_WITH(check_pattern(bytes, 77, 5), Mentions("offset " + std::to_string(offset) + " "));
  }
}

TEST_CASE("status 12 is put in words, with the advice for its fabric") {
  const std::string text = explain_completion(IBV_WC_RETRY_EXC_ERR, 0x81, NicKind::roce, "from A to B, MTU 1024");
  CHECK_THAT(text, Mentions("acknowledged nothing") && Mentions("from A to B, MTU 1024") && Mentions("UDP 4791"));
  CHECK_THAT(explain_completion(IBV_WC_RESP_TIMEOUT_ERR, 15, NicKind::efa, ""), Mentions("security group"));
}
