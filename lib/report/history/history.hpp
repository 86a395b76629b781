#pragma once

#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/files.hpp"

// How each NIC has done over many saved reports.
namespace rdma_probe::report {

// The gravest first.
enum class Trend : std::uint8_t { repeat, declining, marginal, ok };
RDMA_PROBE_ENUM_NAMES(Trend, "repeat", "declining", "marginal", "ok")

// What one report shows of a NIC.
enum class Condition : std::uint8_t {
  unknown,
  good,
  poor,  // a finding names it or its node, although it carries traffic
  dead,
};

struct NicReading {
  std::uint32_t report = 0;  // an index into History::reports
  std::optional<float> peer_percent;
  Condition condition = Condition::unknown;
  bool is_copy = false;    // of the reading before it
  bool has_moved = false;  // to another node since then

  bool failed() const { return condition >= Condition::poor; }
};

struct NicHistory {
  std::string node;  // where it was last seen
  std::string device;
  int port = 1;
  std::optional<std::string> guid;
  Trend status = Trend::ok;
  RDMA_PROBE_FIELDS(node, device, port, guid, status)

  std::vector<NicReading> readings;  // oldest first

  std::size_t failures() const;
  std::size_t outages() const;
  std::vector<float> peer_percents() const;
};

struct HistoryReport {
  std::string file;
  std::optional<std::string> finished_at;
  RDMA_PROBE_FIELDS(file, finished_at)
};

struct History {
  std::vector<HistoryReport> reports;  // oldest first
  std::vector<NicHistory> nics;        // by status, then by name
  std::vector<std::string> skipped;    // why each damaged file was passed over

  std::size_t marked_nics() const;
};

// Of a folder it reads the .json files. Throws UsageError if no report can be read.
History read_history(const std::vector<Path>& places);
Trend trend_of(const NicHistory& nic);

std::string history_summary(const History& history);
std::string history_text(const History& history);
std::string history_json(const History& history);
std::string history_html(const History& history);

}  // namespace rdma_probe::report
