#pragma once

#include <vector>

#include "plan/series.hpp"

namespace rdma_probe {

// How often good NICs score low in this very run, from which follows how many low scores it takes to blame one.
// On a calm fabric one retest settles it; on a congested or noisy one it takes more.
class Odds {
 public:
  Odds(const Series& series, std::uint32_t group_count) : series_(series), groups_(group_count) {}

  // Takes stock of the first-pass links whose two ends have been cleared.
  void recount();
  // A link between good NICs that was measured among the retests.
  void add_control(const Observation& seen);

  // That a good NIC of the group scores at most this share of what is expected.
  double in_first_pass(std::uint32_t group, double share) const;
  double in_retest(std::uint32_t group, double share) const;
  // The part of the controls that did.
  double among_controls(std::uint32_t group, double share) const;
  std::size_t samples(std::uint32_t group) const { return groups_[group].first_pass_count; }

 private:
  struct Tally {
    std::size_t first_pass_count = 0;
    std::vector<double> low_shares;      // sorted
    std::vector<double> control_shares;  // sorted
  };

  const Series& series_;
  std::vector<Tally> groups_;
};

}  // namespace rdma_probe
