#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/run_record.hpp"

// Clock times, by which a report is matched with the logs of hosts and switches. All are in UTC.
namespace rdma_probe::report {

// "2026-01-31T12:00:00Z". Absent for a time that no calendar has, as in an edited report.
std::optional<std::string> timestamp(double unix_s);
// "2026-01-31T12:00:05.510Z", for one of the run's `at_s`. Absent where the run's start is unknown.
std::optional<std::string> timestamp_of(const Timeline& timeline, double at_s);
// For people, from either of those: "2026-01-31 12:00:05.5 UTC".
std::string clock_text(std::string_view timestamp);
// "2026-01-31 12:00:05.5 UTC (5.5 s)", or "5.5 s".
std::string moment_text(const std::optional<std::string>& timestamp, double at_s);
// Enters those that follow from the other times, where the record lacks them.
void add_clock_times(RunRecord& run);

}  // namespace rdma_probe::report
