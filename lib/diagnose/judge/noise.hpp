#pragma once

#include <vector>

#include "judge/flows.hpp"

namespace rdma_probe::judge {

// How much the results of like NICs vary when nothing is wrong.
class NoiseSample {
 public:
  void add(const Flow& flow);
  // The standard deviation, as a share. Bad NICs and congestion hardly move it.
  double deviation();

 private:
  std::vector<float> scatters_;
  std::vector<float> scores_;
};

// How often good NICs scored low in this very run, from which follows how many retests it takes to blame one.
class Dips {
 public:
  // A flow between NICs that are known to be good.
  struct Sample {
    double share = 0;
    bool poor = false;
    bool retest = false;
    bool within_leaf = false;
    bool follows_a_dip = false;  // the last two retests of one of its ends were poor
  };

  void add(const Sample& sample);
  void sort();
  // How many good parts of the run may be expected never to pass this share, through so many retests.
  double chance(double share, std::uint32_t failed_retests, const Policy& policy) const;

 private:
  struct Rate {
    double poor = 0;
    double all = 0;

    void add(bool is_poor) { poor += is_poor ? 1 : 0, ++all; }
    // Stays near the guess until there are samples enough.
    double beginning_with(double guess) const;
  };

  std::vector<float> poor_shares_;
  Rate at_first_;
  Rate in_retests_;
  Rate after_a_dip_;
};

}  // namespace rdma_probe::judge
