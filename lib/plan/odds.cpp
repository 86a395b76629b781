#include "plan/odds.hpp"

#include <algorithm>

namespace rdma_probe {
namespace {

double count_up_to(const std::vector<double>& sorted, double share) {
  return static_cast<double>(std::upper_bound(sorted.begin(), sorted.end(), share) - sorted.begin());
}

}  // namespace

void Odds::recount() {
  for (Tally& tally : groups_) {
    tally.first_pass_count = 0;
    tally.low_shares.clear();
  }
  for (const Observation& seen : series_.observations()) {
    if (seen.retest || seen.excuse != Excuse::none) continue;
    const double floor = series_.side_floor(seen);
    if (series_.best(seen.from) < floor || series_.best(seen.to) < floor) continue;
    Tally& tally = groups_[series_.group_of(seen.from)];
    ++tally.first_pass_count;
    if (seen.score < floor) tally.low_shares.push_back(series_.share_of_expected(seen));
  }
  for (Tally& tally : groups_) std::sort(tally.low_shares.begin(), tally.low_shares.end());
}

void Odds::add_control(const Observation& seen) {
  if (seen.excuse != Excuse::none) return;
  std::vector<double>& shares = groups_[series_.group_of(seen.from)].control_shares;
  const double share = series_.share_of_expected(seen);
  shares.insert(std::upper_bound(shares.begin(), shares.end(), share), share);
}

double Odds::in_first_pass(std::uint32_t group, double share) const {
  // With nothing to go by, one in ten.
  const Tally& tally = groups_[group];
  return (count_up_to(tally.low_shares, share) + 0.5) / (static_cast<double>(tally.first_pass_count) + 5);
}

double Odds::among_controls(std::uint32_t group, double share) const {
  const std::vector<double>& controls = groups_[group].control_shares;
  return controls.empty() ? 0 : count_up_to(controls, share) / static_cast<double>(controls.size());
}

double Odds::in_retest(std::uint32_t group, double share) const {
  // Retests are taken to be as noisy as the first pass until enough controls show otherwise.
  const std::vector<double>& controls = groups_[group].control_shares;
  const double at_most = (count_up_to(controls, share) + 3) / (static_cast<double>(controls.size()) + 3);
  return std::max(among_controls(group, share), std::min(in_first_pass(group, share), at_most));
}

}  // namespace rdma_probe
