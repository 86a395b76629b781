#include "watch/headroom.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/statistics.hpp"
#include "judge/search.hpp"

namespace rdma_probe::watch {
namespace {

// Of a peak, and so of the baseline too.
constexpr double peak_uncertainty = 0.05;
// With fewer, a slow NIC holds back every burst, and all look alike.
constexpr std::size_t fewest_to_compare = 3;
constexpr std::array<std::uint8_t, 2> directions{0, 1};

class GroupReview {
 public:
  GroupReview(const BurstGroup& group, const JobNics& nics, const Policy& policy)
      : group_(group), nics_(nics), policy_(policy), rooms_(group.nics.size()) {
    for (std::uint32_t place = 0; place < group.nics.size(); ++place) {
      const NicSample& nic = nics[group.nics[place]];
      places_[group.nics[place]] = place;
      rooms_[place].peak_gbps = {nic.send_gbps.value_or(0), nic.receive_gbps.value_or(0)};
    }
    for (const Burst& burst : group.bursts) {
      for (const std::uint8_t direction : directions) {
        double& peak_gbps = room_at(burst, direction).peak_gbps.at(direction);
        peak_gbps = std::max(peak_gbps, carried_gbps(burst, direction));
      }
    }
  }

  std::vector<Headroom> run() {
    find_baseline();
    if (baseline_gbps_ > 0) {
      for (Headroom& room : rooms_) {
        for (const std::uint8_t direction : directions)
          room.falls_short.at(direction) = room.peak_gbps.at(direction) < good_share() * baseline_gbps_;
        room.share = std::min(room.peak_gbps[0], room.peak_gbps[1]) / baseline_gbps_;
      }
      name_slow_nics();
    }
    const std::optional<std::string> blindness = why_blind();
    for (Headroom& room : rooms_) {
      if (room.standing != Headroom::Standing::unproved) continue;
      if (!blindness && !room.falls_short[0] && !room.falls_short[1]) room.standing = Headroom::Standing::good;
      room.why_unproved = blindness.value_or("its bursts fell short, but too few could be trusted; watch again");
    }
    return std::move(rooms_);
  }

 private:
  static std::size_t end_of(const Burst& burst, std::uint8_t direction) {
    return direction == 0 ? burst.from : burst.to;
  }
  static double carried_gbps(const Burst& burst, std::uint8_t direction) {
    return std::max(burst.port_gbps.at(direction), burst.own_gbps.value_or(0));
  }
  Headroom& room_at(const Burst& burst, std::uint8_t direction) { return rooms_[places_.at(end_of(burst, direction))]; }
  double good_share() const { return policy_.slow_nic_share * (1 - 2 * peak_uncertainty); }
  double job_gbps(std::size_t nic) const { return std::max(nics_[nic].send_gbps, nics_[nic].receive_gbps).value_or(0); }

  // What the best quarter reach. Both ports must show it, since one counter may have been read late.
  void find_baseline() {
    std::vector<double> best_gbps(rooms_.size());
    std::vector<double> own_gbps;
    std::vector<double> jobs_gbps;
    for (const Burst& burst : group_.bursts) {
      if (!burst.own_gbps && burst.trouble) continue;
      double& best = best_gbps[places_.at(burst.from)];
      best = std::max(best, std::min(carried_gbps(burst, 0), carried_gbps(burst, 1)));
      own_gbps.push_back(burst.own_gbps.value_or(0));
    }
    jobs_gbps.reserve(group_.nics.size());
    for (const std::size_t nic : group_.nics) jobs_gbps.push_back(job_gbps(nic));
    baseline_gbps_ = at_rank(best_gbps, std::max<std::size_t>(best_gbps.size() / 4, 1) - 1, std::greater<>());
    usual_own_gbps_ = quantile(own_gbps, 0.5);
    usual_job_gbps_ = quantile(jobs_gbps, 0.5);
  }

  // Where the host sets a burst's rate, a port carries less in all just because the job sends less through it.
  bool has_only_less_of_the_job(const Burst& burst, std::uint8_t direction) const {
    const double missing_gbps = usual_job_gbps_ - job_gbps(end_of(burst, direction));
    return burst.own_gbps >= good_share() * usual_own_gbps_ &&
           carried_gbps(burst, direction) + missing_gbps >= good_share() * baseline_gbps_;
  }

  // How often a burst between good NICs does as badly.
  double chance_of(double share) {
    double as_poor = 1;
    double all = 1 / policy_.dip_chance;
    for (const Burst& burst : group_.bursts) {
      if (burst.trouble || room_at(burst, 0).falls_short[0] || room_at(burst, 1).falls_short[1]) continue;
      for (const std::uint8_t direction : directions) {
        all += 1;
        as_poor += carried_gbps(burst, direction) <= (share + peak_uncertainty) * baseline_gbps_ ? 1 : 0;
      }
    }
    return as_poor / all;
  }

  void name_slow_nics() {
    judge::Search search(policy_, 2 * static_cast<double>(rooms_.size()));
    for (std::uint32_t index = 0; index < group_.bursts.size(); ++index) {
      const Burst& burst = group_.bursts[index];
      std::optional<double> best_gbps;
      for (const std::uint8_t direction : directions) {
        const Headroom& room = room_at(burst, direction);
        if (room.falls_short.at(direction) && !has_only_less_of_the_job(burst, direction))
          best_gbps = std::max(best_gbps.value_or(0), room.peak_gbps.at(direction));
      }
      if (!best_gbps || burst.trouble) continue;
      search.add_poor({.source = index,
                       .attempt = burst.round,
                       .surprise = judge::surprise_of(chance_of(*best_gbps / baseline_gbps_)),
                       .retest = burst.round > 0});
      for (const std::uint8_t direction : directions)
        search.crosses({direction, places_.at(end_of(burst, direction))}, {});
    }
    for (std::uint32_t place = 0; place < rooms_.size(); ++place) {
      for (const std::uint8_t direction : directions) {
        if (!rooms_[place].falls_short.at(direction)) search.add_good({direction, place}, judge::beyond_luck_count);
      }
    }
    for (judge::Suspect& suspect : search.explain()) {
      if (suspect.sources.size() < fewest_to_compare) continue;
      if (suspect.distinct) suspect.alternatives.clear();
      suspect.alternatives.push_back(suspect.part);
      const auto standing = suspect.proved && suspect.distinct ? Headroom::Standing::slow : Headroom::Standing::suspect;
      for (const judge::PartId part : suspect.alternatives)
        rooms_[part.index].standing = std::max(rooms_[part.index].standing, standing);
    }
  }

  // Equal peaks prove something only if the bursts filled the ports, or at least outran the job.
  std::optional<std::string> why_blind() const {
    const double line_share = group_.line_gbps > 0 ? baseline_gbps_ / group_.line_gbps : 0;
    if (line_share >= policy_.line_rate_share) return std::nullopt;
    const bool can_compare = rooms_.size() >= fewest_to_compare && baseline_gbps_ > 0;
    if (can_compare && usual_job_gbps_ < good_share() * baseline_gbps_) return std::nullopt;
    std::vector<bool> was_filled(rooms_.size());
    std::string trouble = "no burst was sent";
    for (const Burst& burst : group_.bursts) {
      trouble = burst.trouble.value_or(trouble);
      if (!burst.trouble) was_filled[places_.at(burst.from)] = true;
    }
    if (2 * static_cast<std::size_t>(std::count(was_filled.begin(), was_filled.end(), true)) < rooms_.size())
      return trouble;
    if (group_.line_gbps > 0)
      return fmt::format("even the best NICs carried only {:.0f}% of their line rate; scan the nodes",
                         100 * line_share);
    return can_compare ? std::nullopt : std::optional("two NICs cannot show whether one of them holds both back");
  }

  const BurstGroup& group_;
  const JobNics& nics_;
  const Policy& policy_;
  std::vector<Headroom> rooms_;
  std::unordered_map<std::size_t, std::uint32_t> places_;
  double baseline_gbps_ = 0;
  double usual_own_gbps_ = 0;
  double usual_job_gbps_ = 0;
};

}  // namespace

std::vector<Headroom> judge_headroom(const BurstGroup& group, const JobNics& nics, const Policy& policy) {
  return GroupReview(group, nics, policy).run();
}

}  // namespace rdma_probe::watch
