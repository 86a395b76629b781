#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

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
constexpr RateEstimator::Pace test_pace{500us, 500ms};

Clock::time_point at(double seconds) { return Clock::time_point(from_seconds(seconds)); }

// Completions come at the link's rate, and each is noticed up to `jitter_s` late.
RateEstimator estimate_link(double gbps, double jitter_s, double first_late_s, std::mt19937& random) {
  const double gap_s = message_bits / (gbps * 1e9);
  std::uniform_real_distribution<double> late(0, jitter_s);
  RateEstimator estimator(test_pace, std::nullopt, 4, 0, at(first_late_s));
  double now_s = first_late_s;
  for (std::uint64_t count = 1;; ++count) {
    now_s = std::max(now_s, static_cast<double>(count) * gap_s + late(random));
    if (estimator.observe(count, at(now_s))) return estimator;
  }
}

double gbps_of(const RateEstimator& estimator) {
  return static_cast<double>(estimator.count()) * message_bits / to_seconds(estimator.elapsed()) / 1e9;
}

}  // namespace

TEST_CASE("the estimate is steady and true on slow and fast links alike") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const RateEstimator slow = estimate_link(0.02, 1e-3, 1e-3, random);
    CHECK(gbps_of(slow) == Approx(0.02).epsilon(0.01));
    CHECK(slow.elapsed() < 550ms);
    const RateEstimator fast = estimate_link(400, 20e-6, 20e-6, random);
    CHECK(gbps_of(fast) == Approx(400).epsilon(0.01));
    CHECK(fast.steady() == true);
    CHECK(fast.elapsed() < 12ms);
  }
}

TEST_CASE("a start that was noticed late prolongs the measurement instead of inflating it") {
  std::mt19937 random(2);
  CHECK(gbps_of(estimate_link(400, 1e-6, 1e-3, random)) == Approx(400).epsilon(0.01));
}

TEST_CASE("a rate that never settles ends at the limit and says so") {
  RateEstimator estimator(test_pace, std::nullopt, 4, 0, at(0));
  std::uint64_t step = 1;
  while (!estimator.observe(step * step, at(1e-3 * static_cast<double>(step)))) ++step;
  CHECK(estimator.elapsed() == 500ms);
  CHECK(estimator.steady() == false);
}

TEST_CASE("an early limit ends an unsettled fast link sooner, and leaves a slow link its time") {
  // A stall of 10 ms at the start keeps the estimate rising.
  const auto span_with_gap = [](Duration gap) {
    RateEstimator estimator({test_pace.slice, test_pace.limit, 80ms, 64}, std::nullopt, 4, 0, at(0));
    int count = 1;
    while (!estimator.observe(count, at(0.01) + count * gap)) ++count;
    CHECK(estimator.steady() == false);
    return estimator.elapsed();
  };
  CHECK(span_with_gap(1ms) == 80ms);
  CHECK(span_with_gap(5ms) == 330ms);
  CHECK(span_with_gap(25ms) == 510ms);
}

TEST_CASE("an early limit does not shorten a duration that was asked for") {
  RateEstimator estimator({test_pace.slice, test_pace.limit, 80ms, 64}, 2.0, 4, 0, at(0));
  int count = 1;
  while (!estimator.observe(count, at(0) + count * 1ms)) ++count;
  CHECK(estimator.elapsed() == 2s);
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
