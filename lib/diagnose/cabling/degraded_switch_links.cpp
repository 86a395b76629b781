// A cable between switches is slow when both of them do better on like cables. A switch that never does better is
// taken to be older, or to be set up that way.

#include <algorithm>
#include <map>
#include <tuple>

#include "cabling/checks.hpp"
#include "cabling/rate_tally.hpp"

namespace rdma_probe::cabling {
namespace {

class SwitchRates {
 public:
  explicit SwitchRates(const Survey& survey) : survey_(survey), on_switch_(survey.wiring.switches.size()) {
    for (const HostLink& link : survey.wiring.host_links) on_switch_[link.leaf].add(link.rate);
    for (const SwitchLink& link : survey.wiring.switch_links) {
      if (link.rate.mbps() == 0) continue;
      parallel_[std::minmax(link.one.at, link.other.at)].add(link.rate);
      for (const auto& [from, to] : {std::pair(link.one.at, link.other.at), std::pair(link.other.at, link.one.at)}) {
        on_switch_[from].add(link.rate);
        alike_[like_cables(from, to)].add(link.rate);
      }
    }
  }

  // What the link should have, if that is more than it has.
  std::optional<LinkRate> expected(const SwitchLink& link) const {
    const SwitchIndex one = link.one.at;
    const SwitchIndex other = link.other.at;
    if (const auto rate = parallel_.at(std::minmax(one, other)).faster_than(link.rate)) return rate;
    for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
      const auto rate = usual_at(from, to, link.rate);
      if (rate && (link.rate.is_last_resort() || does_better(to, from, link.rate))) return rate;
    }
    return link.rate.is_last_resort() && on_switch_[one].outnumbering(link.rate)
               ? on_switch_[other].outnumbering(link.rate)
               : std::nullopt;
  }

  // The rate of most cables from `from` to switches like `to`, if `rate` is the exception among them.
  std::optional<LinkRate> usual_at(SwitchIndex from, SwitchIndex to, LinkRate rate) const {
    const RateTally& alike = alike_.at(like_cables(from, to));
    // A bundle of cables to one switch is one case, however thick it is.
    const auto faster = alike.faster_than(rate);
    const int bundle = parallel_.at(std::minmax(from, to)).at(rate);
    if (faster && bundle == alike.at(rate) && alike.at(*faster) >= bundle) return faster;
    return alike.outnumbering(rate);
  }

 private:
  // A switch, and the tier and model of the switches at the other end.
  using LikeCables = std::tuple<SwitchIndex, int, std::uint32_t>;

  LikeCables like_cables(SwitchIndex from, SwitchIndex to) const {
    return {from, survey_.tiers.tier[to], survey_.wiring.switches[to].model};
  }

  bool does_better(SwitchIndex from, SwitchIndex to, LinkRate rate) const {
    const RateTally& alike = alike_.at(like_cables(from, to));
    return (alike.total() > 1 ? alike : on_switch_[from]).faster_than(rate).has_value();
  }

  const Survey& survey_;
  std::vector<RateTally> on_switch_;
  std::map<LikeCables, RateTally> alike_;
  std::map<std::pair<SwitchIndex, SwitchIndex>, RateTally> parallel_;
};

}  // namespace

void find_degraded_switch_links(const Survey& survey, Audit& audit) {
  const SwitchRates rates(survey);
  const auto rank = [&](SwitchPort end) {
    return std::tie(survey.tiers.tier[end.at], survey.wiring.switches[end.at].name);
  };
  for (const SwitchLink& link : survey.wiring.switch_links) {
    if (link.rate.mbps() == 0) continue;
    const auto [low, high] = std::minmax(link.one, link.other, [&](auto a, auto b) { return rank(a) < rank(b); });
    if (const auto expected = rates.expected(link)) {
      audit.degraded_links.push_back({.place = low, .peer = high, .rate = link.rate, .expected = *expected});
    } else if (rates.usual_at(low.at, high.at, link.rate)) {
      audit.slower_switches.push_back(high.at);
    } else if (rates.usual_at(high.at, low.at, link.rate)) {
      audit.slower_switches.push_back(low.at);
    }
  }
}

}  // namespace rdma_probe::cabling
