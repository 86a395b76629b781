#include "judge/noise.hpp"

#include <cmath>

#include "judge/search.hpp"

namespace rdma_probe::judge {

Noise::Noise(Metric metric, const Policy& policy)
    : policy_(policy),
      metric_(metric),
      strict_limit_(metric == Metric::bandwidth ? policy.slow_nic_share : 1 / policy.excess_factor) {}

void Noise::add(double share) {
  constexpr double widest_core = 0.15;
  ++count_;
  // The limits follow the core, or a few deep dips would hide every NIC that is somewhat slow.
  squares_ += std::pow(std::min(std::abs(1 - share), widest_core), 2);
  if (share >= strict_limit_) return;
  ++dips_;
  depths_ += std::log(strict_limit_ / share);
}

// A few results show the noise poorly, so they lower a limit only a little.
double Noise::limit(double share) const {
  constexpr double telling_count = 64;
  if (metric_ != Metric::bandwidth) return strict_limit_;
  const double deviation = std::sqrt(squares_ / std::max(count_, 1.0)) * count_ / (count_ + telling_count);
  return std::min(share, std::max(policy_.noisy_share, 1 - policy_.noise_deviations * deviation));
}

// Both the chance of a dip and its depth begin at what is usual, and follow the run as its results come. A busy host
// can multiply latency many times over, so there the depth says little.
double Noise::surprise(double share, double scatter) const {
  constexpr double assumed_results = 16;
  constexpr double assumed_dips = 4;
  const double usual_depth = metric_ == Metric::bandwidth ? 0.11 : metric_ == Metric::loss ? 0.3 : 2;
  const double chance = (dips_ + assumed_results * policy_.dip_chance) / (count_ + assumed_results);
  const double depth =
      std::max({usual_depth, 2 * scatter, (depths_ + assumed_dips * usual_depth) / (dips_ + assumed_dips)});
  return surprise_of(chance * std::pow(std::min(share / strict_limit_, 1.0), 1 / depth));
}

// Where all the paths of a job are congested, the usual delay is a queue too. Only software takes longer than this.
double queue_limit_us(const Fabric& fabric, double usual_us) {
  constexpr double longest_idle_us = 200;
  const bool in_software =
      !fabric.rails.empty() && fabric.ports[fabric.rails.front().ports.front()].nic().verbs_on_cpu();
  const Policy& policy = fabric.run.policy;
  const double limit_us = policy.excess_factor * usual_us;
  return (in_software ? limit_us : std::min(limit_us, longest_idle_us)) + policy.latency_allowance_us;
}

}  // namespace rdma_probe::judge
