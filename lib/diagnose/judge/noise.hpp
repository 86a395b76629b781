#pragma once

#include "judge/flows.hpp"

namespace rdma_probe::judge {

// How the results of parts that are known to be good vary in this very run. Those of real adapters have a tight core
// and a heavy tail: some dip, and a dip that is a tenth deeper is less than half as likely.
class Noise {
 public:
  Noise(Metric metric, const Policy& policy);
  void add(double share);

  // What a result must reach to count as no dip.
  double strict_limit() const { return strict_limit_; }
  // Lowers a limit to where good parts seldom miss it.
  double limit(double share) const;
  // Of a result at this share of the baseline, where repeats of one link scatter by so much.
  double surprise(double share, double scatter) const;

 private:
  const Policy& policy_;
  Metric metric_;
  double strict_limit_;
  double count_ = 0;
  double squares_ = 0;
  double dips_ = 0;
  double depths_ = 0;  // the logarithms of how far the dips lay under the strict limit
};

// The round trip above which small packets are taken to wait in a queue, given the usual one.
double queue_limit_us(const Fabric& fabric, double usual_us);
// Without what a few small packets take anyway on a path of that rate.
inline double queueing_us(double delay_us, double gbps) { return delay_us - (gbps > 0 ? 512 * 8 / (gbps * 1e3) : 0); }

}  // namespace rdma_probe::judge
