#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/run_state.hpp"

namespace rdma_probe::plan {

// What is judged of a step's results.
enum class Aspect : std::uint8_t {
  bandwidth,
  median_latency,  // against the user's bound only: distance and host load move it too much
  least_latency,   // against like links
  loss,            // errors and retries per packet
};

// Why a poor figure says nothing about the NICs.
enum class Excuse : std::uint8_t { none, limited, busy };
RDMA_PROBE_ENUM_NAMES(Excuse, "none", "limited", "busy")

constexpr std::string_view describe_excuse(Excuse excuse) {
  return excuse == Excuse::busy ? "a port also carried other traffic" : "the step's CPUs, memory or GPUs limited it";
}

// A NIC's sending or receiving half. Where the aspect has no direction, each NIC has only the first.
using SideId = std::uint32_t;
constexpr PortId port_of(SideId side) { return side / 2; }
constexpr bool receives(SideId side) { return side % 2 == 1; }

struct Observation {
  SideId from = 0;
  SideId to = 0;
  double score = 0;  // greater is better; 0 where the measurement broke down
  std::uint32_t trial = 0;
  Excuse excuse = Excuse::none;
  bool unsteady = false;
  bool retest = false;

  SideId other(SideId side) const { return side == from ? to : from; }
};

// The results of one step on every link, as scores, and the yardsticks that they are held against.
// A link is no faster than its slower end, so one good score clears both of its sides.
class Series {
 public:
  Series(RunState& run, const Step& step, Aspect aspect, std::size_t first_pass_trials);

  const Step& step() const { return step_; }
  Aspect aspect() const { return aspect_; }
  bool directed() const { return directed_; }
  const std::vector<Observation>& observations() const { return observations_; }
  const Observation& at(std::uint32_t index) const { return observations_[index]; }
  double best(SideId side) const { return best_[side]; }
  std::size_t side_count() const { return side_count_; }
  std::uint32_t group_of(SideId side) const { return run_.fabric.ports[port_of(side)].group; }
  SideId opposite(SideId side, PortId peer) const { return peer * 2 + (directed_ && !receives(side) ? 1 : 0); }

  Link link_of(SideId from, SideId to) const;
  Link link_of(const Observation& seen) const { return link_of(seen.from, seen.to); }
  // On a slow link only the first try is made with more in flight.
  Measurement retest_of(SideId from, SideId to, bool first_try) const;
  // Keeps the trial. Gives the new observation's index, unless the outcome says nothing about the fabric.
  std::optional<std::uint32_t> add_retest(const Measurement& measurement, Outcome outcome);

  // What like links score; 0 where there is nothing to compare with.
  double expected(const Observation& seen) const;
  // Of that, or else of the user's bound.
  double share_of_expected(const Observation& seen) const;
  double typical(std::uint32_t group) const { return yardsticks_[group].typical; }
  bool has_line_rate(const Observation& seen) const {
    return !run_.fabric.tcp && run_.fabric.ports[port_of(seen.from)].line_gbps > 0;
  }
  // The user's bound, or else just above a breakdown.
  double bound(std::uint32_t group) const { return yardsticks_[group].bound; }
  // A side that never scores this much is a suspect.
  double side_floor(const Observation& seen) const;
  // A link is held to less, since paths differ. `as_first_measured` leaves a raised yardstick out of it.
  double link_floor(const Observation& seen, bool as_first_measured) const;
  bool is_poor(const Observation& seen) const { return seen.score < side_floor(seen); }
  bool clears(SideId side, const Observation& seen) const { return best_[side] >= side_floor(seen); }

  // The whole group was held back, and can do this much.
  void raise_yardstick(std::uint32_t group, double score);
  bool was_raised(const Observation& seen) const;
  // The whole group has been found wanting, so its NICs are no longer suspects for that.
  void waive_bound(std::uint32_t group);

  // For a poor observation.
  std::string code_for(const Observation& seen) const;
  std::string describe_shortfall(const Observation& seen) const;
  // "write_bw reaches 190 Gb/s".
  std::string describe(const Observation& seen) const;

 private:
  struct Yardstick {
    double typical = 0;
    double first_typical = 0;
    double spread = 0;  // how far the best sides stand above the typical one, as a share of it
    double bound = 0;
  };

  std::optional<std::uint32_t> add(std::uint32_t trial, bool retest);
  std::optional<double> score_of(const Outcome& outcome, const Nic& nic) const;
  void set_yardsticks();
  double floor_of(const Observation& seen, double share, double expected_score) const;
  std::string figure(double score) const;

  RunState& run_;
  Step step_;
  Aspect aspect_;
  bool directed_;
  std::vector<Observation> observations_;
  std::vector<double> best_;
  std::size_t side_count_ = 0;
  std::vector<Yardstick> yardsticks_;  // per group
};

}  // namespace rdma_probe::plan
