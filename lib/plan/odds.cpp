#include "plan/odds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rdma_probe::plan {
namespace {

constexpr std::size_t ample_samples = 100;
constexpr std::size_t fewest_samples = 4;
constexpr double clear_deviations = 3;

double count_up_to(const std::vector<double>& sorted, double share) {
  return static_cast<double>(std::upper_bound(sorted.begin(), sorted.end(), share) - sorted.begin());
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation_of(const std::vector<double>& values) {
  if (values.size() < 2) return 0;
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

}  // namespace

void Odds::recount() {
  for (Tally& tally : groups_) tally = {.controls = std::move(tally.controls)};
  for (const Observation& seen : series_.observations()) {
    if (seen.excuse != Excuse::none || !series_.clears(seen.from, seen) || !series_.clears(seen.to, seen)) continue;
    Tally& tally = groups_[series_.group_of(seen.from)];
    (seen.retest ? tally.retests : tally.first_pass).push_back(series_.share_of_expected(seen));
  }
  for (Tally& tally : groups_) {
    std::sort(tally.first_pass.begin(), tally.first_pass.end());
    std::sort(tally.retests.begin(), tally.retests.end());
  }
}

void Odds::add_control(const Observation& seen) {
  if (seen.excuse != Excuse::none) return;
  std::vector<double>& controls = groups_[series_.group_of(seen.from)].controls;
  const double share = series_.share_of_expected(seen);
  controls.insert(std::upper_bound(controls.begin(), controls.end(), share), share);
}

bool Odds::well_sampled(std::uint32_t group) const { return groups_[group].first_pass.size() >= ample_samples; }

double Odds::among_controls(std::uint32_t group, double share) const {
  const std::vector<double>& controls = groups_[group].controls;
  return controls.empty() ? 0 : count_up_to(controls, share) / static_cast<double>(controls.size());
}

std::vector<double> Odds::shares_of(const std::vector<std::uint32_t>& observations) const {
  std::vector<double> shares;
  shares.reserve(observations.size());
  for (const std::uint32_t index : observations) shares.push_back(series_.share_of_expected(series_.at(index)));
  std::sort(shares.begin(), shares.end());
  return shares;
}

bool Odds::stands_out(std::vector<std::uint32_t> observations) const {
  const Observation& seen = series_.at(observations.back());
  const std::uint32_t group = series_.group_of(seen.from);
  if (series_.aspect() != Aspect::bandwidth || seen.score < series_.bound(group)) return true;
  const double best = shares_of(observations).back();
  const Tally& tally = groups_[group];
  // Links as low as the suspect may share its fault.
  std::vector<double> good(std::upper_bound(tally.first_pass.begin(), tally.first_pass.end(), 1.1 * best),
                           tally.first_pass.end());
  good.insert(good.end(), tally.controls.begin(), tally.controls.end());

  if (good.size() < fewest_samples && !series_.has_line_rate(seen)) return false;
  // A real limit keeps the suspect's own retests level, and so their scatter counts too.
  std::erase_if(observations, [&](std::uint32_t index) { return !series_.at(index).retest; });
  const double margin = std::max(clear_deviations * deviation_of(good), deviation_of(shares_of(observations)));
  return (good.empty() ? 1 : std::min(1.0, mean_of(good))) - best > margin;
}

double Odds::of_bad_luck(SideId side, const std::vector<std::uint32_t>& observations) const {
  const std::uint32_t group = series_.group_of(side);
  const Tally& tally = groups_[group];
  const double share = shares_of(observations).back();

  // With nothing to go by, one in ten.
  const double in_first_pass =
      (count_up_to(tally.first_pass, share) + 0.5) / (static_cast<double>(tally.first_pass.size()) + 5);

  // Retests are taken to be as noisy as the first pass until enough controls show otherwise.
  const double at_most = (count_up_to(tally.controls, share) + 3) / (static_cast<double>(tally.controls.size()) + 3);
  const double before_being_cleared =
      count_up_to(tally.retests, share) / (static_cast<double>(tally.retests.size()) + 1);
  const double in_retest =
      std::max({among_controls(group, share), before_being_cleared, std::min(in_first_pass, at_most)});

  double chance = 1;
  for (const std::uint32_t index : observations) chance *= series_.at(index).retest ? in_retest : in_first_pass;
  return chance;
}

}  // namespace rdma_probe::plan
