#include "report/formats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/figures.hpp"

namespace rdma_probe::report {
namespace {

// A spreadsheet runs a field that starts like a formula, even a quoted one. An apostrophe makes it text.
std::string csv_text(std::string_view raw) {
  const auto harmless = [](char c) { return c >= ' ' && c <= '~' && c != ',' && c != ';' && c != '"'; };
  const bool starts_as_text = raw.empty() || (raw.front() >= '0' && raw.front() != '=' && raw.front() != '@');
  if (starts_as_text && std::all_of(raw.begin(), raw.end(), harmless)) return std::string(raw);
  std::string text = printable(raw);
  if (!trim(text).empty() && std::string_view("=+-@").find(trim(text).front()) != std::string_view::npos) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// Writes either the names or the values of the cells that it is given, so that the two cannot drift apart.
class CsvLine {
 public:
  CsvLine(std::string& text, bool heading) : text_(text), heading_(heading) {}

  bool is_heading() const { return heading_; }
  void set_side(std::optional<Side> side) { prefix_ = side && heading_ ? fmt::format("{}_", name_of(*side)) : ""; }

  template <class T>
  void cell(std::string_view name, const T& value) {
    if (heading_) text_.append(prefix_).append(name);
    if (!heading_) append(text_, value);
    text_ += ',';
  }
  void end() { text_.back() = '\n'; }

  template <class T>
  static void append(std::string& text, const T& value) {
    std::array<char, 32> digits;
    if constexpr (is_optional<T>) {
      if (value) append(text, *value);
    } else if constexpr (NamedEnum<T>) {
      text += name_of(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 7).ptr);
    } else if constexpr (std::is_arithmetic_v<T>) {
      text += fmt::to_string(value);
    } else {
      text += csv_text(value);
    }
  }

 private:
  std::string& text_;
  bool heading_;
  std::string prefix_;
};

std::string counters_field(const EndFacts& facts) {
  std::string text;
  for (const auto& [name, increase] : facts.counters)
    text.append(text.empty() ? "" : " ").append(name).append("=").append(std::to_string(increase));
  return text;
}

void end_details(CsvLine& line, const RunRecord& report, const Trial& trial, Side side) {
  const EndFacts& facts = facts_of(trial, side);
  static const NicAddress none;
  const NicAddress* used = report.address_of(trial, side);
  const NicAddress& address = used != nullptr ? *used : none;
  const GpuUse gpu = facts.gpu.value_or(GpuUse{});
  line.cell("gid_index", address.gid_index);
  line.cell("address", address.text);
  line.cell("numa_node", report.nic(end_of(trial, side)).numa_node);
  line.cell("limit", facts.limit);
  line.cell("gpu", gpu.pci);
  line.cell("gpu_method", gpu.method.name());
  line.cell("gpu_distance", gpu.distance);
  line.cell("counters", counters_field(facts));
}

void outcome_cells(CsvLine& line, const RunRecord& report, const Trial& trial) {
  const Outcome& outcome = trial.outcome;
  line.cell("status", std::string_view(outcome.failure ? "failed" : "ok"));
  line.cell("bandwidth_gbps", outcome.bandwidth_gbps);
  line.cell("line_rate_percent", line_rate_percent(report, trial));
  line.cell("message_rate_mpps", outcome.message_rate_mpps);
  outcome.latency_us.value_or(LatencyFigures{}).visit_fields([&](std::string_view name, double value) {
    const bool known = outcome.latency_us && (value > 0 || name == "stdev");
    line.cell(line.is_heading() ? fmt::format("latency_{}_us", name) : "", known ? std::optional(value) : std::nullopt);
  });
  line.cell("steady", outcome.steady);
  line.cell("verified_bytes", outcome.verified_bytes);
  line.cell("mtu_bytes", outcome.mtu_bytes);
  line.cell("error", outcome.failure ? outcome.failure->reason : "");
  line.cell("notes", join(outcome.notes, " | "));
}

void csv_line(std::string& text, const RunRecord& report, const Trial& trial, bool heading) {
  CsvLine line(text, heading);
  for (const Side side : both_sides) {
    const NicRef nic = end_of(trial, side);
    line.set_side(side);
    line.cell("node", report.nodes[nic.node].name);
    line.cell("device", report.nic(nic).name);
    line.cell("port", report.nic(nic).port);
  }
  line.set_side(std::nullopt);
  const Measurement& measurement = trial.measurement;
  line.cell("test", measurement.test);
  line.cell("transport", measurement.transport);
  line.cell("purpose", std::string(purpose_name(measurement)));
  line.cell("size_bytes", measurement.size_bytes);
  line.cell("qps", measurement.qps);
  line.cell("bidirectional", report.settings.bidirectional);
  line.cell("round", trial.round);
  line.cell("rail", trial.rail);
  line.cell("matched", report.mode == Mode::matrix ? std::optional(trial.matched) : std::nullopt);
  outcome_cells(line, report, trial);
  for (const Side side : both_sides) {
    line.set_side(side);
    end_details(line, report, trial, side);
  }
  line.set_side(std::nullopt);
  const Boxed<WorstInterval>& worst = trial.outcome.worst_interval;
  line.cell("uncertainty_percent", trial.outcome.uncertainty_percent);
  line.cell("at_s", trial.outcome.at_s);
  line.cell("for_s", trial.outcome.duration_s > 0 ? std::optional(trial.outcome.duration_s) : std::nullopt);
  line.cell("worst_gbps", worst ? std::optional(worst->gbps) : std::nullopt);
  line.end();
}

// A row that has only some of the columns.
class SparseRow {
 public:
  explicit SparseRow(std::string_view heading) : columns_(split(heading, ",\n")), cells_(columns_.size()) {}

  template <class T>
  void set(std::string_view column, const T& value) {
    CsvLine::append(cells_.at(std::find(columns_.begin(), columns_.end(), column) - columns_.begin()) = "", value);
  }
  template <class Named>
  void set_end(const std::string& side, const Named& named) {
    set(side + "_node", named.node);
    set(side + "_device", named.device);
    set(side + "_port", named.port);
  }
  std::string text() const { return join(cells_, ",") + '\n'; }

 private:
  std::vector<std::string> columns_;
  std::vector<std::string> cells_;
};

// The sender stands in the client's columns, and the receiver in the server's.
void timeline_lines(std::string& text, const Timeline& timeline, const SparseRow& blank) {
  for (const Event& event : timeline.events) {
    SparseRow row = blank;
    row.set_end("client", event);
    if (event.peer) row.set_end("server", *event.peer);
    row.set("purpose", "event");
    row.set("notes", event.kind);
    row.set("at_s", event.at_s);
    row.set("for_s", event.for_s);
    text += row.text();
  }
  for (const RateSeries& series : timeline.series) {
    SparseRow row = blank;
    row.set_end(series.direction == "send" ? "client" : "server", series);
    row.set("purpose", "sample");
    row.set("for_s", series.interval_s);
    for (std::size_t index = 0; index < series.gbps.size(); ++index) {
      row.set("at_s", series.start_s + series.interval_s * static_cast<double>(index));
      row.set("bandwidth_gbps", series.gbps[index]);
      row.set("worst_gbps", index < series.min_gbps.size() ? series.min_gbps[index] : series.gbps[index]);
      text += row.text();
    }
  }
}

// The nodes stand in the client's column as a host list, and the figure is the bus bandwidth.
void collective_lines(std::string& text, const std::vector<Collective>& collectives, const SparseRow& blank) {
  for (const Collective& each : collectives) {
    SparseRow row = blank;
    row.set("client_node", fold_hostlist(each.nodes));
    row.set("client_gpu", each.gpu);
    row.set("test", each.operation);
    row.set("transport", "nccl");
    row.set("purpose", fmt::format("{}{}", name_of(each.scope), each.split ? "-split" : ""));
    row.set("round", each.round);
    row.set("status", each.error_kind ? "failed" : "ok");
    row.set("error", each.error);
    row.set("at_s", each.at_s);
    if (each.bus_gbytes_per_s) row.set("bandwidth_gbps", *each.bus_gbytes_per_s * 8);
    row.set("size_bytes", each.size_bytes);
    text += row.text();
  }
}

}  // namespace

std::string render_csv(const RunRecord& report) {
  std::string text;
  RunRecord blank;
  blank.nodes.emplace_back().nics.emplace_back();
  csv_line(text, blank, Trial{}, true);
  const SparseRow blank_row(text);
  for (const Trial& trial : report.trials) csv_line(text, report, trial, false);
  collective_lines(text, report.collectives, blank_row);
  // In the other modes, a program may rely on every row being a result.
  if (report.mode == Mode::soak) timeline_lines(text, report.timeline, blank_row);
  return text;
}

void add_csv_row(std::string& rows, const RunRecord& report, const Trial& trial) {
  csv_line(rows, report, trial, false);
}

void complete_csv(std::string& rows, const RunRecord& report) {
  const std::string rest = render_csv(report);
  const std::size_t heading_size = rest.find('\n') + 1;
  rows.insert(0, rest, 0, heading_size).append(rest, heading_size);
}

}  // namespace rdma_probe::report
