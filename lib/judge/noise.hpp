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
  void add(const Flow& flow, double share, bool poor, bool within_leaf);
  void sort();
  // How many good parts of the run may be expected never to pass this share, through so many retests.
  double chance(double share, std::uint32_t failed_retests, const Policy& policy) const;

 private:
  std::vector<float> first_;  // the shares of the poor ones
  std::vector<float> retests_;
  std::size_t near_count_ = 0;  // of the first results, those within a leaf
  double near_dips_ = 0;
  std::size_t retest_count_ = 0;
};

}  // namespace rdma_probe::judge
