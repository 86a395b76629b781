#pragma once

#include <span>
#include <vector>

#include "model/measurement.hpp"
#include "model/outcome.hpp"
#include "model/samples.hpp"

namespace rdma_probe::timeline {

// A slot is the time of one sample, counted from the start of the run.
using Slot = std::uint32_t;
Slot slot_at(double seconds);

inline constexpr float unobserved = -1;

// A span of a track in which little got through.
struct Dip {
  Slot first = 0;
  Slot count = 0;
  double mean_gbps = 0;
  bool stall = false;
};

// A stretch of one flow's samples, of no more than about a minute.
struct FlowTrack {
  NicRef from;  // of the payload
  NicRef to;
  std::uint32_t sender_flows = 1;  // at the same time, this one included
  std::uint32_t receiver_flows = 1;
  bool is_latency = false;      // it has exchanges in place of bytes, and only its stalls count
  bool crosses_halves = false;  // of its rail
  bool busy = false;            // other traffic may have slowed it
  bool had_event = false;       // set by the recorder
  Slot first = 0;
  std::vector<float> gbps;
  std::uint64_t step_bytes = 0;

  Slot end() const { return first + static_cast<Slot>(gbps.size()); }
  // `start_s` is in the run's time. A gap before the samples is filled with `gap_gbps`.
  void add(double start_s, const Samples& samples, float gap_gbps = unobserved);
  void extend_to(Slot slot, float fill_gbps);

  // These pass over what was not observed, and give nothing where that is all.
  std::optional<double> mean_gbps() const;
  // What it reaches while nothing is in its way: the upper quartile, or the mean where that is more.
  std::optional<double> usual_gbps() const;
  // The slots that it takes for so many steps at that rate. A shorter span can be empty by chance.
  Slot slots_for(double steps, double rate_gbps) const;
  // The spans of at least `least_slots` that lie below `limit_gbps`, but for a sample here and there.
  std::vector<Dip> dips(double limit_gbps, double usual_gbps, Slot least_slots) const;
  std::optional<WorstInterval> worst_interval() const;
};

}  // namespace rdma_probe::timeline
