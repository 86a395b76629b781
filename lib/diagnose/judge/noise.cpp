#include "judge/noise.hpp"

#include <cmath>
#include "base/statistics.hpp"

namespace rdma_probe::judge {
namespace {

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
  return std::min(between_repeats, (double{quantile(scores_, 0.99)} / quantile(scores_, 0.9) - 1) / 1.04);
}

double Dips::Rate::beginning_with(double guess) const {
  constexpr double enough_samples = 200;
  return (poor + enough_samples * guess) / (all + enough_samples);
}

void Dips::add(const Sample& sample) {
  if (sample.poor) poor_shares_.push_back(static_cast<float>(sample.share));
  // Retests do not share uplinks, so what the first results met there says nothing about them.
  if (sample.retest || sample.within_leaf) (sample.retest ? in_retests_ : at_first_).add(sample.poor);
  if (sample.follows_a_dip) after_a_dip_.add(sample.poor);
}

void Dips::sort() { std::sort(poor_shares_.begin(), poor_shares_.end()); }

double Dips::chance(double share, std::uint32_t failed_retests, const Policy& policy) const {
  const double at_first = at_first_.poor / (at_first_.all + 1);
  const double in_retests = std::max(in_retests_.poor / (in_retests_.all + 1), in_retests_.beginning_with(at_first));
  // Dips of real adapters last for several results. Until the run shows how long, a retest is worth half an independent
  // draw, which is the square root.
  const double seen_to_last = after_a_dip_.beginning_with(std::sqrt(in_retests));
  // Dips come by the NIC, so a small run may have escaped a few NICs' worth of them. Shallow ones last the longest.
  constexpr double unseen_dips = 16;
  const double unseen = std::min(std::pow(policy.dip_chance, -std::log2(share)),
                                 std::sqrt(unseen_dips / (std::max(at_first_.all, in_retests_.all) + 1)));
  // A depth that no good NIC has met counts as half a dip. Each look after a retest is another chance to be wrong.
  return (count_up_to(poor_shares_, share) + 0.5) * failed_retests *
         std::pow(std::max(seen_to_last, unseen), failed_retests);
}

}  // namespace rdma_probe::judge
