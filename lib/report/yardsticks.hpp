#pragma once

#include "report/figures.hpp"

namespace rdma_probe::report {

// What each NIC's figures are held against where they are shaded, ranked or followed over time: those of the healthy
// NICs on its rail with its link rate, failing that on its rail, and failing that of all NICs.
class Yardsticks {
 public:
  enum class Kind : bool { median, best };

  Yardsticks(const RunRecord& report, const FigureSeries& series, Kind kind);

  double figure(NicRef nic) const { return figures_[nic]; }
  // 0.5 is half the bandwidth, or twice the latency.
  double merit(NicRef nic, double figure) const;
  // A link can do no better than its slower end.
  double merit(const Measurement& link, double figure) const;

 private:
  Test test_;
  PerNic<double> figures_;
};

// The NICs of the rail that a finding names, or all of them where it names the fabric.
std::vector<NicRef> nics_of_rails(const RunRecord& report, const Finding& finding);

}  // namespace rdma_probe::report
