#pragma once

#include <vector>

#include "judge/steps.hpp"

namespace rdma_probe::judge {

// What the good NICs of one peer group reach in one configuration, in scores.
struct Baseline {
  double typical = 0;              // 0 where results are not compared
  double scatter = 0;              // the standard deviation of a result, as a share, whatever is bad or congested
  double own = 0;                  // `typical`, before that was raised to a better rail's
  PortId borrowed_from = no_port;  // a NIC of that rail, if no line rate says that the two should be alike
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
  Baselines(const Fabric& fabric, const Series& series, const std::vector<Flow>& flows, bool compared, double bound);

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

  static double share(const Flow& flow, const Baseline& baseline);
  Shortfall shortfall(const Flow& flow) const;
  // Whether it is poor only beside another rail, which may be faster by design.
  bool is_like_its_own_rail(const Flow& flow) const;

  const std::vector<Flow>& outliers() const { return outliers_; }
  // Warnings about whole groups: `held-back` and `below-line-rate`.
  const std::vector<Conclusion>& warnings() const { return warnings_; }

 private:
  double link_limit(const Baseline& baseline) const;
  Baseline& at(std::size_t group, std::size_t configuration) {
    return baselines_[group * configuration_count_ + configuration];
  }
  void measure(const std::vector<Flow>& flows);
  void set_typical(Baseline& baseline, std::vector<const Flow*>& results, double scatter);
  void set_typical_latency(Baseline& baseline, const std::vector<const Flow*>& results) const;
  void estimate_where_all_were_busy(const std::vector<Flow>& flows);
  void compare_rails();
  void hold_to_loss_allowance();
  void hold_to_line_rate(const std::vector<std::uint32_t>& groups);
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
