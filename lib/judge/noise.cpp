#include "judge/noise.hpp"

#include <cmath>

namespace rdma_probe::judge {
namespace {

double quantile(std::vector<float>& values, double share) {
  const auto place = values.begin() + static_cast<std::size_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

double count_up_to(const std::vector<float>& sorted, double share) {
  return static_cast<double>(std::upper_bound(sorted.begin(), sorted.end(), static_cast<float>(share)) -
                             sorted.begin());
}

}  // namespace

void NoiseSample::add(const Flow& flow) {
  if (flow.scatter >= 0) scatters_.push_back(flow.scatter);
  if (!flow.retest) scores_.push_back(static_cast<float>(flow.score));
}

// Faults and congestion only ever widen the gap between two results of one link, and only ever lower a result. So this
// goes by the smaller gaps and, where there are results enough for percentiles, by the spread of the best. The divisors
// are what those two come to for a normal distribution with a deviation of 1.
double NoiseSample::deviation() {
  if (scatters_.empty()) return 0;
  const double between_repeats = quantile(scatters_, 1.0 / 3) / 0.61;
  if (scores_.size() < 100) return between_repeats;
  return std::min(between_repeats, (quantile(scores_, 0.99) / quantile(scores_, 0.9) - 1) / 1.04);
}

void Dips::add(const Flow& flow, double share, bool poor, bool within_leaf) {
  if (poor) (flow.retest ? retests_ : first_).push_back(static_cast<float>(share));
  retest_count_ += flow.retest ? 1 : 0;
  // Retests do not share uplinks, so what the first results met there says nothing about them.
  near_count_ += !flow.retest && within_leaf ? 1 : 0;
  near_dips_ += !flow.retest && within_leaf && poor ? 1 : 0;
}

void Dips::sort() {
  std::sort(first_.begin(), first_.end());
  std::sort(retests_.begin(), retests_.end());
}

// Dips of real adapters last for several results, and change in depth meanwhile. So a retest is worth half an
// independent draw, which is the square root, and dips of any depth count towards it. A small run may not have met
// any; there the shallower a dip is, the likelier it is taken to last. A dip that was never seen counts as half of one.
double Dips::chance(double share, std::uint32_t failed_retests, const Policy& policy) const {
  // Dips come by the NIC, and so a few NICs' worth of results may have escaped them.
  constexpr double unseen_dips = 16;
  const auto rate = [](double count, std::size_t total) { return count / static_cast<double>(total + 1); };
  const double seen =
      std::max(rate(near_dips_, near_count_), rate(static_cast<double>(retests_.size()), retest_count_));
  const double unseen =
      std::min(std::pow(policy.dip_chance, -std::log2(share)), std::sqrt(rate(unseen_dips, near_count_)));
  // The judge looks after every retest, and each look is another chance to be wrong.
  return failed_retests * (count_up_to(first_, share) + count_up_to(retests_, share) + 0.5) *
         std::pow(std::max(std::sqrt(seen), unseen), failed_retests);
}

}  // namespace rdma_probe::judge
