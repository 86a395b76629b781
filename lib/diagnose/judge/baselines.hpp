#pragma once

#include <vector>

#include "judge/steps.hpp"

namespace rdma_probe::judge {

// What the good NICs of one peer group reach in one configuration, in scores.
struct Baseline {
  double typical = 0;  // 0 where results are not compared
  double noise = 0;    // the standard deviation of a result, as a share
  double line_gbps = 0;
  double floor = 0;  // from the user's bound, or from the line rate where the typical result misses that
  Yardstick floor_yardstick = Yardstick::bound;
  std::optional<std::uint32_t> example;  // the trial of a typical result, where the group has any of its own
  bool estimated = false;                // other traffic met every result, so no link was seen to reach `typical`

  // Even its good NICs miss the floor, so its results show nothing about single links or about noise.
  bool too_low() const { return typical > 0 && typical < floor; }
};

class Baselines {
 public:
  Baselines(const Draft& draft, const Series& series, const std::vector<Flow>& flows, bool compared, double bound);

  const Baseline& of(PortId port, std::uint8_t configuration) const {
    return baselines_[fabric_.ports[port].peer_group * configuration_count_ + configuration];
  }
  // A flow is no better than its slower end.
  const Baseline& of(const Flow& flow) const {
    const Baseline& ours = of(port_of(flow.from), flow.configuration);
    const Baseline& theirs = of(port_of(flow.to), flow.configuration);
    return theirs.typical < ours.typical ? theirs : ours;
  }
  // Equal for the NICs whose results are compared, and less than the number of peer groups.
  std::uint32_t pool_of(PortId port) const { return pools_[fabric_.ports[port].peer_group]; }

  // The shares of the baseline that a NIC and a link must reach.
  double nic_limit(const Baseline& baseline, const Flow& flow) const;
  double link_limit(const Baseline& baseline) const { return limit(baseline, policy_.slow_link_share); }
  // A rough figure that is too near the limit to tell does not reach it, and so leads to a precise retest.
  static bool reaches(const Flow& flow, const Baseline& baseline, double limit) {
    return flow.score > 0 && flow.score >= baseline.floor && flow.score * (1 - flow.margin) >= limit * baseline.typical;
  }
  static double share(const Flow& flow, const Baseline& baseline);
  Shortfall shortfall(const Flow& flow) const;

  const std::vector<Flow>& outliers() const { return outliers_; }
  // Warnings about whole groups: `held-back`, `below-line-rate` and `uneven-rails`.
  const std::vector<Conclusion>& warnings() const { return warnings_; }

 private:
  double limit(const Baseline& baseline, double share) const;
  Baseline& at(std::size_t group, std::size_t configuration) {
    return baselines_[group * configuration_count_ + configuration];
  }
  void measure(const std::vector<Flow>& flows);
  void set_typical(Baseline& baseline, std::vector<const Flow*>& results, double noise);
  void set_typical_latency(Baseline& baseline, const std::vector<const Flow*>& results) const;
  void estimate_where_all_were_busy(const std::vector<Flow>& flows);
  void compare_rails();
  void hold_to_line_rate(const std::vector<std::uint32_t>& groups);
  void warn_of_uneven_rails();
  void warn(Cause cause, std::size_t group, const Baseline& baseline, Yardstick yardstick, double expected);

  const Fabric& fabric_;
  const Policy& policy_;
  const Series& series_;
  std::size_t configuration_count_;
  std::vector<std::uint32_t> pools_;  // per peer group
  std::vector<Baseline> baselines_;
  std::vector<Flow> outliers_;
  std::vector<Conclusion> warnings_;
};

}  // namespace rdma_probe::judge
