#pragma once

#include "explain/job_log.hpp"

namespace rdma_probe::explain {

enum class JobCause : std::uint8_t { network, rank_exited, rank_stuck, configuration, unknown };
RDMA_PROBE_ENUM_NAMES(JobCause, "network", "rank-exited", "rank-stuck", "configuration", "unknown")

struct Explanation {
  std::string schema = "rdma-probe-explain/1";
  JobCause cause = JobCause::unknown;
  std::string summary;
  std::vector<std::int64_t> ranks;
  std::string nodes;
  std::vector<Place> nics;
  std::vector<Quote> evidence;
  std::string next_step;
  std::optional<std::string> next_command;
  RDMA_PROBE_FIELDS(schema, cause, summary, ranks, nodes, nics, evidence, next_step, next_command)
};

Explanation explain_log(const JobLog& log);
std::string screen_text(const Explanation& explanation);

}  // namespace rdma_probe::explain
