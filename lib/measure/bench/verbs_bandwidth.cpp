#include "bench/rate_estimator.hpp"
#include "bench/send_window.hpp"
#include "bench/tests.hpp"

namespace rdma_probe::bench {
namespace {

constexpr Duration min_queue_time = 40ms;
// With more queued, a slow link would signal its completions too seldom to be sampled.
constexpr Duration max_queue_time = 200ms;
constexpr Duration min_warmup = 2ms;
constexpr std::uint64_t unlimited = UINT64_MAX;

Pace verbs_pace(const BenchSettings& settings, std::uint64_t size_bytes) {
  const Pace pace = settings.quick   ? Pace{250us, 5, quick_goal, 500ms, 80ms, 64}
                    : settings.brisk ? Pace{250us, 12, precise_goal, 500ms, 80ms, 64}
                                     : Pace{500us, 16, settings.goal(), 500ms, 250ms, 64};
  return pace.asking(settings.limit_gbps * 1e9 / 8 / static_cast<double>(size_bytes)).fixed_at(settings.duration_s);
}

SendWindow make_window(const End& end, std::uint64_t lanes, std::uint64_t most, Clock::time_point now) {
  const BenchSettings& settings = end.settings;
  const Duration queue_time =
      std::clamp(from_seconds(settings.duration_s.value_or(0) / 10), min_queue_time, max_queue_time);
  if (settings.link.tx_depth || settings.iterations) return {most, most, queue_time, now};
  const auto least = std::max<std::uint64_t>({2, lanes, end.hooks.messages_in_flight.value_or(0)});
  if (end.hooks.messages_in_flight) return {least, std::min(least, most), queue_time, now};
  return end.hooks.window_start ? SendWindow::against_traffic(least, most, now)
                                : SendWindow(least, most, queue_time, now);
}

// Replies once a fence has come down every lane, behind that lane's data.
void answer_fences(transport::VerbsLink& link, std::uint64_t& answered) {
  if (link.signals(transport::Signal::fence) < answered + link.lanes().size()) return;
  answered += link.lanes().size();
  link.send_signal(link.lanes()[0], transport::Signal::fence_reply);
}

// Keeps the send queues as full as the window allows.
class Pump {
 public:
  Pump(const End& end, transport::VerbsLink& link, Waiter& waiter)
      : settings_(end.settings),
        size_bytes_(end.spec.size_bytes),
        sampler_(end.hooks.sampler),
        link_(link),
        waiter_(waiter),
        lanes_(link.lanes()),
        most_(std::uint64_t{link.send_depth()} * lanes_.size()),
        max_batch_(
            std::min(settings_.post_list.value_or(std::clamp(link.send_depth() / 4, 1U, 128U)), link.send_depth())),
        chain_(link.connection(), link.test_request(), max_batch_),
        window_(make_window(end, lanes_.size(), most_, checked_at_)) {
    retune();
  }

  const SendWindow& window() const { return window_; }
  std::uint64_t most_in_flight() const { return most_; }
  // The time between checks, where the later one found nothing left in flight.
  Duration dry_time() const { return dry_time_; }

  void set_budget(std::uint64_t messages_per_lane) {
    for (transport::Lane& lane : lanes_) lane.budget = messages_per_lane;
  }

  // Runs until `finished(now)`, which is asked only just after completions, and not after every one.
  template <class Finished>
  Clock::time_point run(Finished finished) {
    for (;;) {
      if (!turn() || link_.completed() < next_check_) continue;
      const Clock::time_point now = Clock::now();
      check(now);
      if (finished(now)) return now;
    }
  }

  template <class Condition>
  void run_until(Condition condition) {
    while (!condition()) turn();
  }

  bool budget_finished() const {
    return std::all_of(lanes_.begin(), lanes_.end(),
                       [](const transport::Lane& lane) { return lane.budget == 0 && lane.outstanding == 0; });
  }

  // An unsignalled tail needs one more, signalled, request behind it to be seen complete.
  void drain() {
    for (transport::Lane& lane : lanes_) lane.budget = lane.unsignalled > 0 ? 1 : 0;
    run_until([this] { return budget_finished(); });
  }

 private:
  bool turn() {
    for (transport::Lane& lane : lanes_) fill(lane);
    if (!waiter_.step()) return false;
    link_.replenish();
    answer_fences(link_, fences_answered_);
    return true;
  }

  void fill(transport::Lane& lane) {
    while (lane.outstanding + batch_ <= lane_window_) {
      const auto count = static_cast<std::uint32_t>(std::min({std::uint64_t{batch_}, lane.budget, lane.allowance}));
      if (count == 0) return;
      lane.budget -= count;
      link_.post(lane, chain_, count, lane.unsignalled + count >= signal_every_ || lane.budget == 0);
    }
  }

  // The clock is read about every 20 us, however fast the completions come.
  void check(Clock::time_point now) {
    stride_ = now - checked_at_ < 20us ? stride_ * 2 : std::max<std::uint64_t>(stride_ / 2, 1);
    if (std::all_of(lanes_.begin(), lanes_.end(), [](const transport::Lane& lane) { return lane.outstanding == 0; }))
      dry_time_ += now - checked_at_;
    checked_at_ = now;
    next_check_ = link_.completed() + stride_;
    if (sampler_ != nullptr) {
      sampler_->expect_steps_of(size_bytes_ * signal_every_ * lanes_.size());
      sampler_->observe(link_.completed() * size_bytes_, now);
    }
    window_.observe(link_.completed(), now);
    retune();
  }

  void retune() {
    const auto window = static_cast<std::uint32_t>((window_.size() + lanes_.size() - 1) / lanes_.size());
    // While the window still follows the link, messages go one by one, so that each completion marks a time.
    const bool full = window == link_.send_depth();
    batch_ = full ? max_batch_ : 1;
    signal_every_ = full ? std::min(settings_.signal_every.value_or(batch_), window - batch_ + 1) : 1;
    // A lane must always have room to post the request that ends its unsignalled run.
    lane_window_ = window;
    for (const transport::Lane& lane : lanes_) lane_window_ = std::max(lane_window_, lane.unsignalled + batch_);
  }

  const BenchSettings& settings_;
  std::uint64_t size_bytes_;
  FlowSampler* sampler_;
  transport::VerbsLink& link_;
  Waiter& waiter_;
  std::span<transport::Lane> lanes_;
  std::uint64_t most_;
  std::uint32_t max_batch_;
  transport::RequestChain chain_;
  Clock::time_point checked_at_ = Clock::now();
  SendWindow window_;
  std::uint32_t lane_window_ = 1;
  std::uint32_t batch_ = 1;
  std::uint32_t signal_every_ = 1;
  std::uint64_t stride_ = 1;
  std::uint64_t next_check_ = 1;
  Duration dry_time_{};
  std::uint64_t fences_answered_ = 0;
};

Clock::time_point warm_up(const End& end, const transport::VerbsLink& link, Pump& pump) {
  const Clock::time_point start = Clock::now();
  if (end.settings.skips_warmup()) return start;
  pump.set_budget(unlimited);
  return pump.run([&](Clock::time_point now) {
    const bool queue_cycled = link.completed() >= 2 * pump.most_in_flight() && now - start >= min_warmup;
    return end.settings.warm(link.completed(), now - start, queue_cycled || now - start >= pump.window().horizon());
  });
}

Rate estimate_rate(const End& end, const transport::VerbsLink& link, Pump& pump, Clock::time_point start) {
  // Completions seen late at the start would count for too much in a span that is short beside the window.
  RateEstimator estimator(verbs_pace(end.settings, end.spec.size_bytes), 2 * pump.window().size(), link.completed(),
                          start);
  if (end.hooks.sampler != nullptr) end.hooks.sampler->begin(link.completed() * end.spec.size_bytes, start);
  pump.set_budget(unlimited);
  pump.run([&](Clock::time_point now) { return estimator.observe(link.completed(), now); });
  if (end.hooks.sampler != nullptr) end.hooks.sampler->stop();
  return estimator.rate();
}

// The clock is read only a few times, for the uncertainty.
Rate send_iterations(std::uint64_t per_lane, transport::VerbsLink& link, Pump& pump, Clock::time_point start) {
  constexpr std::uint64_t looks = 16;
  RateEstimator estimator({}, 1, link.completed(), start);
  const std::uint64_t stride = std::max<std::uint64_t>(per_lane * link.lanes().size() / looks, 1);
  pump.set_budget(per_lane);
  while (!pump.budget_finished()) {
    const std::uint64_t next_look = link.completed() + stride;
    pump.run_until([&] { return link.completed() >= next_look || pump.budget_finished(); });
    estimator.observe(link.completed(), Clock::now());
  }
  return estimator.rate();
}

// From the first post on an empty queue to the last completion, or to the receiver's word that it has everything.
Rate measure_whole_transfer(const End& end, transport::VerbsLink& link, Pump& pump, bool fenced) {
  pump.drain();
  const std::uint64_t completed_before = link.completed();
  const Clock::time_point start = Clock::now();
  const std::optional<std::uint64_t> iterations = end.settings.iterations;
  Rate rate = iterations ? send_iterations(*iterations, link, pump, start) : estimate_rate(end, link, pump, start);
  pump.drain();
  if (fenced) {
    for (transport::Lane& lane : link.lanes()) link.send_signal(lane, transport::Signal::fence);
    pump.run_until([&] { return link.signals(transport::Signal::fence_reply) > 0; });
  }
  rate.count = link.completed() - completed_before;
  rate.elapsed_s = to_seconds(Clock::now() - start);
  return rate;
}

Rate measure_rate(const End& end, transport::VerbsLink& link, Pump& pump) {
  if (end.hooks.window_start) {
    end.hooks.sampler->begin(0, Clock::now());
    pump.set_budget(unlimited);
    pump.run([](Clock::time_point) { return false; });
  }
  const Clock::time_point warm = warm_up(end, link, pump);
  const Verb verb = verb_of(end.spec.test);
  const bool fenced = end.settings.semantic == Semantic::delivery && (verb == Verb::write || verb == Verb::send);
  if (fenced || end.settings.iterations) return measure_whole_transfer(end, link, pump, fenced);
  return estimate_rate(end, link, pump, warm);
}

// Each end keeps its load on until the other has its figure, and its queues alive until the other's are empty.
void finish_both_ways(const End& end, Pump& pump) {
  const auto meet = [&] {
    end.rendezvous.send(true);
    pump.run_until([&] { return end.rendezvous.has_message(); });
    end.rendezvous.receive<bool>();
  };
  pump.set_budget(unlimited);
  meet();
  pump.drain();
  meet();
}

// Before any load of ours, a small write waits only where other traffic fills a queue.
void note_delay(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  transport::Request small = link.test_request();
  small.size_bytes = 8;
  transport::RequestChain chain(link.connection(), small, 1);
  for (int left = 4; left > 0; --left) {
    const Clock::time_point began = Clock::now();
    for (link.post(link.lanes()[0], chain, 1, true); link.lanes()[0].outstanding > 0;) waiter.step();
    const double delay_us = to_seconds(Clock::now() - began) * 1e6;
    end.outcome.delay_us = std::min(delay_us, end.outcome.delay_us.value_or(delay_us));
  }
}

void drive(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  const bool judged = (end.settings.quick || end.settings.brisk) && !end.hooks.window_start;
  if (judged && end.spec.test == Test::write_bw && !end.device->efa()) note_delay(end, link, waiter);
  Pump pump(end, link, waiter);
  const Clock::time_point began = Clock::now();
  const Duration cpu_before = thread_cpu_time();
  const auto note_limits = [&] {
    const Duration elapsed = Clock::now() - began;
    const bool takes_turns = waiter.took_turns() || end.takes_turns();
    const bool preempted = (thread_cpu_time() - cpu_before + waiter.slept()) * 3 < elapsed * 2;
    if (waiter.never_waited() && !takes_turns) {
      end.report_cpu_limit("one core cannot post these messages faster: raise the size");
    } else if (takes_turns && pump.dry_time() * 4 > elapsed && !end.spec.nic.software) {
      end.report_cpu_limit("one core drove several NICs: add more cores with -c");
    } else if (preempted && pump.dry_time() * 10 > elapsed) {
      end.report_cpu_limit("another process had the core: add --exclusive, or more cores with -c");
    }
  };
  try {
    end.report_bandwidth(measure_rate(end, link, pump), end.spec.size_bytes);
  } catch (const WindowEnded&) {
    note_limits();
    throw;
  }
  note_limits();
  if (end.both_ways()) {
    finish_both_ways(end, pump);
  } else {
    pump.drain();
  }
}

}  // namespace

void receive_verbs(transport::VerbsLink& link, Waiter& waiter) {
  for (std::uint64_t fences_answered = 0;;) {
    if (!waiter.step()) continue;
    link.replenish();
    answer_fences(link, fences_answered);
  }
}

void measure_verbs_bandwidth(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  if (end.drives()) {
    drive(end, link, waiter);
  } else {
    receive_verbs(link, waiter);
  }
}

}  // namespace rdma_probe::bench
