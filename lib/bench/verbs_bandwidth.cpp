#include "bench/rate_estimator.hpp"
#include "bench/send_window.hpp"
#include "bench/tests.hpp"

namespace rdma_probe::bench {
namespace {

constexpr RateEstimator::Pace verbs_pace{.slice = 500us, .limit = 500ms};
constexpr RateEstimator::Pace brisk_verbs_pace{verbs_pace.slice, verbs_pace.limit, 80ms, 64};
constexpr Duration min_queue_time = 40ms;
constexpr Duration min_warmup = 2ms;
constexpr std::uint64_t unlimited = UINT64_MAX;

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
        link_(link),
        waiter_(waiter),
        lanes_(link.lanes()),
        most_(std::uint64_t{link.send_depth()} * lanes_.size()),
        max_batch_(
            std::min(settings_.post_list.value_or(std::clamp(link.send_depth() / 4, 1U, 128U)), link.send_depth())),
        chain_(link.connection(), link.test_request(), max_batch_),
        window_(settings_.link.tx_depth || settings_.iterations ? most_ : std::max<std::uint64_t>(2, lanes_.size()),
                most_, std::max(min_queue_time, from_seconds(settings_.duration_s.value_or(0) / 10)), checked_at_) {
    retune();
  }

  const SendWindow& window() const { return window_; }
  std::uint64_t most_in_flight() const { return most_; }
  bool often_ran_dry() const { return dry_checks_ > checks_ / 4; }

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

  void finish_budget() {
    run_until([this] {
      return std::all_of(lanes_.begin(), lanes_.end(),
                         [](const transport::Lane& lane) { return lane.budget == 0 && lane.outstanding == 0; });
    });
  }

  // An unsignalled tail needs one more, signalled, request behind it to be seen complete.
  void drain() {
    for (transport::Lane& lane : lanes_) lane.budget = lane.unsignalled > 0 ? 1 : 0;
    finish_budget();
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
    checked_at_ = now;
    next_check_ = link_.completed() + stride_;
    ++checks_;
    dry_checks_ +=
        std::all_of(lanes_.begin(), lanes_.end(), [](const transport::Lane& lane) { return lane.outstanding == 0; });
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
  std::uint64_t checks_ = 0;
  std::uint64_t dry_checks_ = 0;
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

RateEstimator estimate_rate(const End& end, const transport::VerbsLink& link, Pump& pump, Clock::time_point start) {
  // Completions seen late at the start would count for too much in a span that is short beside the window.
  RateEstimator estimator(end.settings.brisk ? brisk_verbs_pace : verbs_pace, end.settings.duration_s,
                          2 * pump.window().size(), link.completed(), start);
  pump.set_budget(unlimited);
  pump.run([&](Clock::time_point now) { return estimator.observe(link.completed(), now); });
  end.outcome.steady = estimator.steady();
  return estimator;
}

// From the first post on an empty queue to the last completion, or to the receiver's word that it has everything.
void measure_whole_transfer(const End& end, transport::VerbsLink& link, Pump& pump, bool fenced) {
  pump.drain();
  const std::uint64_t completed_before = link.completed();
  const Clock::time_point start = Clock::now();
  if (end.settings.iterations) {
    pump.set_budget(*end.settings.iterations);
    pump.finish_budget();
  } else {
    estimate_rate(end, link, pump, start);
    pump.drain();
  }
  if (fenced) {
    for (transport::Lane& lane : link.lanes()) link.send_signal(lane, transport::Signal::fence);
    pump.run_until([&] { return link.signals(transport::Signal::fence_reply) > 0; });
  }
  end.report_bandwidth(static_cast<double>(link.completed() - completed_before), Clock::now() - start);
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

void drive(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  Pump pump(end, link, waiter);
  const Clock::time_point began = Clock::now();
  const Duration cpu_before = thread_cpu_time();
  const Clock::time_point warm = warm_up(end, link, pump);
  const Verb verb = verb_of(end.spec.test);
  const bool fenced = end.settings.semantic == Semantic::delivery && (verb == Verb::write || verb == Verb::send);
  if (fenced || end.settings.iterations) {
    measure_whole_transfer(end, link, pump, fenced);
  } else {
    const RateEstimator estimator = estimate_rate(end, link, pump, warm);
    end.report_bandwidth(static_cast<double>(estimator.count()), estimator.elapsed());
  }
  const bool preempted = (thread_cpu_time() - cpu_before + waiter.slept()) * 3 < (Clock::now() - began) * 2;
  if (waiter.never_waited()) {
    end.report_cpu_limit("one core cannot post these messages faster: raise the size");
  } else if (preempted && pump.often_ran_dry()) {
    end.report_cpu_limit("another process had the core: add --exclusive, or more cores with -c");
  }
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
