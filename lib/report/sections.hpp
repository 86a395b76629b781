#pragma once

#include "base/table.hpp"
#include "node/counters.hpp"
#include "report/figures.hpp"

// The tables and sentences that the terminal and the HTML page are made of.
namespace rdma_probe::report {

struct ResultTables {
  Table bandwidth;
  Table latency;
  std::vector<std::string> footnotes;  // errors and notes; the rows refer to them as [1], [2], ...
};

std::vector<const Trial*> all_trials(const RunRecord& report);
// A row for each trial, sorted by link, test and size.
ResultTables result_tables(const RunRecord& report, std::vector<const Trial*> trials);
// Which GPU each NIC was paired with, and how.
Table gpu_table(const RunRecord& report);
// The matched NIC pairs of a matrix, by pair of NUMA nodes.
Table matching_table(const RunRecord& report, const HostPair& pair, const std::vector<FigureSeries>& series);
// A grid for each series with the matching marked, then the matching as a list.
std::string matrix_text(const RunRecord& report, const HostPair& pair, const std::vector<FigureSeries>& series);

// The least, median and greatest figure on each rail, two tests to a table. Of more than `max_rails` it shows those
// with failures or the worst figures against similar NICs, and one row for all rails together.
std::vector<Table> rail_spread_tables(const RunRecord& report, std::size_t max_rails);
// What the results have to say where they are not listed one by one: errors by kind, notes by text, and which GPU paths
// were used, each with how often.
std::vector<std::string> result_remarks(const RunRecord& report);

// What is wrong in the same way on many nodes, such as a step without GPUs, is said once.
std::vector<Finding> fold_node_warnings(const std::vector<Finding>& warnings);

// The library that the ranks loaded and what it chose, for each set of similar nodes.
Table nccl_library_table(const RunRecord& report);
// A row for each collective, or for each set of similar ones.
Table collective_table(const RunRecord& report, bool lists_each);

// Each NIC over the whole soak, or with more than `max_rows` of them each rail. It has no rows in other modes.
Table soak_table(const RunRecord& report, std::size_t max_rows);
// "2026-01-31 12:00:05.2 UTC (5.2 s), for 1.0 s: gpu01 mlx5_0 -> gpu02 mlx5_0 stalled".
std::string event_sentence(const Event& event);

struct MovedCounter {
  std::string name;
  node::CounterClass kind = node::CounterClass::error;
  std::string meaning;
  std::map<NicRef, std::uint64_t> increases;  // over the whole run
};
// The error, retry and congestion counters that moved, in that order.
std::vector<MovedCounter> moved_counters(const RunRecord& report);
// "NAME (error): what it means; +12 on gpu01 mlx5_0, +3 on gpu02 mlx5_0".
std::string counter_sentence(const RunRecord& report, const MovedCounter& counter);

}  // namespace rdma_probe::report
