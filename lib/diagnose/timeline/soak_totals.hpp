#pragma once

#include "model/timeline.hpp"
#include "node/counters.hpp"

namespace rdma_probe::timeline {

// A mean of values that weigh differently.
class Mean {
 public:
  void add(double value, double weight = 1) {
    sum_ += value * weight;
    weight_ += weight;
  }
  std::optional<double> value() const { return weight_ > 0 ? std::optional(sum_ / weight_) : std::nullopt; }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

// What one NIC has done in a soak so far.
struct NicTotals {
  Mean send_gbps;
  Mean receive_gbps;
  Mean share;
  Mean idle_latency_us;
  Mean loaded_latency_us;
  node::CounterValues counters;
  bool took_part = false;

  // Keeps those that tell of trouble.
  void add_counters(const node::CounterValues& moved);
  SoakedNic summary(const PortName& name) const;
};

}  // namespace rdma_probe::timeline
