#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/counters.hpp"
#include "report/report.hpp"

namespace rdma_probe::report {

struct MovedCounter {
  std::string name;
  node::CounterClass kind = node::CounterClass::error;
  std::string meaning;
  std::map<NicRef, std::uint64_t> increases;  // over the whole run
};

// The error, retry and congestion counters that moved, in that order.
std::vector<MovedCounter> moved_counters(const Report& report);
// "NAME (error): what it means; +12 on gpu01 mlx5_0, +3 on gpu02 mlx5_0".
std::string counter_sentence(const Report& report, const MovedCounter& counter);

}  // namespace rdma_probe::report
