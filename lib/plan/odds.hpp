#pragma once

#include <vector>

#include "plan/series.hpp"

namespace rdma_probe::plan {

// How often good NICs score low in this very run, from which follows how many low scores it takes to blame one.
// On a calm fabric one retest settles it; on a congested or noisy one it takes more.
class Odds {
 public:
  Odds(const Series& series, std::uint32_t group_count) : series_(series), groups_(group_count) {}

  // Takes stock of the links whose two ends have been cleared.
  void recount();
  // A link between good NICs that was measured among the retests.
  void add_control(const Observation& seen);

  // That a side of a good NIC would score as low as this in all of these observations.
  double of_bad_luck(SideId side, const std::vector<std::uint32_t>& observations) const;
  // The part of the group's controls that scored at most this share of what is expected.
  double among_controls(std::uint32_t group, double share) const;
  // Whether the group has enough links to learn its noise by counting.
  bool well_sampled(std::uint32_t group) const;
  // Whether even the best of these lies well below the scatter of good links: the test where counting cannot tell.
  bool stands_out(std::vector<std::uint32_t> observations) const;

 private:
  std::vector<double> shares_of(const std::vector<std::uint32_t>& observations) const;

  // Scores, as shares of what is expected. Sorted.
  struct Tally {
    std::vector<double> first_pass;
    std::vector<double> retests;
    std::vector<double> controls;
  };

  const Series& series_;
  std::vector<Tally> groups_;
};

}  // namespace rdma_probe::plan
