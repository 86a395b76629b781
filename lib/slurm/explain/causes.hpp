#pragma once

#include "explain/explanation.hpp"

namespace rdma_probe::explain {

using Events = std::vector<const Event*>;

enum class Remedy : std::uint8_t { mend_job, exclude, exclude_if_repeated, scan };

// What one rule makes of the log.
struct Reading {
  JobCause cause = JobCause::unknown;
  std::string summary;
  Remedy remedy = Remedy::scan;
  Events evidence;
  Events at_fault;                 // whose ranks and nodes are named
  std::set<std::int64_t> ranks;    // and these, which may have said nothing
  std::set<Place> places;          // and these
  std::set<std::string> suspects;  // to scan, where the log does not decide
};

// Each gives nothing where it does not apply.
std::optional<Reading> first_own_failure(const JobLog& log);
std::optional<Reading> stuck_rank(const JobLog& log);
std::optional<Reading> unexplained_exit(const JobLog& log);
std::optional<Reading> network_failure(const JobLog& log);
std::optional<Reading> vanished_node(const JobLog& log);

// "Rank 2 on n3", "Ranks 0-7", "A process on n3".
std::string name_culprits(const std::set<std::int64_t>& ranks, const std::set<std::string>& nodes);
std::string name_writers(const Events& events);

}  // namespace rdma_probe::explain
