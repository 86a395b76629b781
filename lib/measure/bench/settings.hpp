#pragma once

#include "transport/link_spec.hpp"

namespace rdma_probe::bench {

// When the clock stops: at the sender's completion, or once the receiver has the data.
enum class Semantic : std::uint8_t { transmit, delivery };
RDMA_PROBE_ENUM_NAMES(Semantic, "transmit", "delivery")

// The uncertainty at which a measurement of no fixed length stops. The judge retests a quick figure that lies within
// its uncertainty of a limit.
inline constexpr double precise_goal = 0.005;
inline constexpr double retest_goal = 0.02;
inline constexpr double quick_goal = 0.05;

// The user's choices for every measurement of a run.
struct BenchSettings {
  transport::LinkSettings link;
  std::optional<double> duration_s;
  std::optional<std::uint64_t> iterations;  // per queue pair or stream, for bandwidth
  std::optional<std::uint64_t> warmup_messages;
  std::optional<double> warmup_s;
  std::optional<std::uint32_t> post_list;
  std::optional<std::uint32_t> signal_every;
  std::optional<Semantic> semantic;  // by default transmit for bandwidth, delivery for latency
  double timeout_s = 1;
  bool bidirectional = false;
  bool verify = false;
  bool brisk = false;     // many measurements wait their turn, so give up early on a figure that does not settle
  bool quick = false;     // of one measurement: a rough figure will do
  bool retest = false;    // of one measurement: it is for the judge, whose limits lie 12% and more from the baseline
  double limit_gbps = 0;  // of one retest: the judge asks only on which side of this the rate lies
  RDMA_PROBE_FIELDS(link, duration_s, iterations, warmup_messages, warmup_s, post_list, signal_every, semantic,
                    timeout_s, bidirectional, verify, brisk, quick, retest)

  double goal() const { return quick ? quick_goal : retest ? retest_goal : precise_goal; }
  bool both_ways(Test test) const { return bidirectional && !is_latency(test); }
  bool is_ping_pong(Test test) const {
    return (test == Test::write_lat || test == Test::send_lat) && semantic != Semantic::transmit;
  }
  // Whether the serving end has work to do while the clock runs, and so needs a core.
  bool server_is_busy(Test test) const {
    if (verb_of(test) == Verb::send || both_ways(test)) return true;
    if (verb_of(test) != Verb::write) return false;
    return semantic.value_or(is_latency(test) ? Semantic::delivery : Semantic::transmit) == Semantic::delivery;
  }
  // Whether a warm-up that has come this far is over. `by_default` decides where the user set none.
  bool warm(std::uint64_t messages, Duration elapsed, bool by_default) const {
    if (warmup_messages) return messages >= *warmup_messages;
    return warmup_s ? elapsed >= from_seconds(*warmup_s) : by_default;
  }
  bool skips_warmup() const { return warm(0, Duration::zero(), false); }
};

}  // namespace rdma_probe::bench
