#pragma once

#include <functional>

#include "base/deadline.hpp"
#include "model/run_record.hpp"

namespace rdma_probe::site {

// Where `rdma-probe coordinate-step` writes its report.
inline constexpr int report_descriptor = 3;

struct ProbeRequest {
  std::vector<std::string> arguments;  // of that command
  Duration limit;                      // after which it is interrupted; a suspension does not count
  bool quiet = false;                  // it prints no report
  std::function<void()> every_second;
  std::optional<std::vector<std::string>> environment;  // by default ours
};

struct ProbeResult {
  int status = 0;
  std::optional<RunRecord> report;
};
// A run in a process of its own, so that whatever goes wrong in it leaves us to decide what follows.
ProbeResult run_probe(const ProbeRequest& request);

}  // namespace rdma_probe::site
