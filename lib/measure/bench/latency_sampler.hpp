#pragma once

#include "bench/end.hpp"
#include "bench/latency_histogram.hpp"

namespace rdma_probe::bench {

// Times one exchange after another, through the warm-up and until the median is steady or the user's length is up.
class LatencySampler {
 public:
  explicit LatencySampler(const End& end)
      : settings_(end.settings), over_tcp_(end.device == nullptr), sampler_(end.hooks.sampler) {}

  // `start` sends, and `finish` waits for the answer. A sample runs from one start to the next, as perftest's does,
  // and is filed while the following message is on the wire.
  template <class Start, class Finish>
  void run(Start start, Finish finish) {
    warm_up(start, finish);
    const Clock::time_point first = Clock::now();
    Clock::time_point began = first;
    if (sampler_ != nullptr) sampler_->begin(0, first);
    for (start();;) {
      finish();
      const Clock::time_point ended = Clock::now();
      const auto sample_ns = static_cast<std::uint64_t>((ended - began).count());
      began = ended;
      elapsed_ = ended - first;
      if (histogram_.count() + 1 < next_review_count_ && elapsed_ < next_review_time_) {
        start();
        histogram_.record(sample_ns);
        if (sampler_ != nullptr) sampler_->observe(histogram_.count(), ended);
        continue;
      }
      histogram_.record(sample_ns);
      if (review()) return;
      began = Clock::now();
      start();
    }
  }

  // `scale` is 0.5 where a sample is a ping-pong.
  void report(Outcome& outcome, double scale) const;

 private:
  template <class Start, class Finish>
  void warm_up(Start& start, Finish& finish) const {
    const Clock::time_point first = Clock::now();
    Duration elapsed{};
    const std::uint64_t ample = settings_.quick ? 8 : 200;
    for (std::uint64_t done = 0; !settings_.warm(done, elapsed, done >= ample || (done >= 2 && elapsed >= 10ms));
         ++done) {
      start();
      finish();
      elapsed = Clock::now() - first;
    }
  }

  // True when there are enough samples; otherwise sets when to look again.
  bool review();
  bool wants_more_of_a_slow_link() const;
  double uncertainty() const;

  const BenchSettings& settings_;
  bool over_tcp_;
  FlowSampler* sampler_;  // counts exchanges
  LatencyHistogram histogram_;
  Duration elapsed_{};
  std::uint64_t next_review_count_ = 0;
  Duration next_review_time_{};
  double last_median_ns_ = 0;
  std::optional<bool> steady_;
};

// The client times `send` then `await`; the server answers with the two in the other order.
template <class Send, class Await>
void play_ping_pong(const End& end, Send send, Await await) {
  while (!end.is_client()) {
    await();
    send();
  }
  LatencySampler sampler(end);
  sampler.run(send, await);
  sampler.report(end.outcome, 0.5);
}

}  // namespace rdma_probe::bench
