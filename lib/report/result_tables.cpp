#include "report/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "base/units.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

using Cells = std::vector<std::string>;

std::string integer_cell(std::optional<int> value) { return value ? std::to_string(*value) : ""; }
std::string figure_cell(std::optional<double> value, const FigureUnit& unit) { return value ? unit.text(*value) : ""; }

// Rounded up, so that it never claims more than is known.
std::string uncertainty_cell(const Outcome& outcome) {
  if (!outcome.uncertainty_percent) return "";
  const double percent = std::ceil(*outcome.uncertainty_percent * 10 - 1e-6) / 10;
  return percent < 10 ? fmt::format("{:.1f}%", percent) : fmt::format("{:.0f}%", std::ceil(percent));
}

template <class T>
void extend(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

class Footnotes {
 public:
  explicit Footnotes(std::vector<std::string>& texts) : texts_(texts) {}

  std::string mark(const std::string& text) {
    const auto [place, added] = numbers_.try_emplace(text, texts_.size() + 1);
    if (added) texts_.push_back(text);
    return fmt::format("[{}]", place->second);
  }

 private:
  std::vector<std::string>& texts_;
  std::unordered_map<std::string, std::size_t> numbers_;
};

std::string remarks_cell(const Trial& trial, Footnotes& footnotes) {
  const Outcome& outcome = trial.outcome;
  Cells remarks;
  if (trial.measurement.retest) remarks.emplace_back("retest");
  if (trial.measurement.purpose == Purpose::host_baseline) remarks.emplace_back("host baseline");
  if (trial.measurement.purpose == Purpose::reverse) remarks.emplace_back("reverse");
  if (trial.measurement.purpose == Purpose::baseline) remarks.emplace_back("baseline");
  if (trial.measurement.purpose == Purpose::gpu_path) remarks.emplace_back("GPU path");
  if (trial.measurement.purpose == Purpose::control) remarks.emplace_back("control");
  if (trial.measurement.shares_nic) remarks.emplace_back("two at once");
  if (outcome.failure) {
    remarks.push_back(to_upper(failure_label(outcome.failure->kind)) + " " + footnotes.mark(outcome.failure->reason));
  }
  if (const auto limit = outcome.client.limit ? outcome.client.limit : outcome.server.limit) {
    remarks.push_back(fmt::format("{} limit", name_of(*limit)));
  }
  if (outcome.client.foreign_gbps || outcome.server.foreign_gbps) remarks.emplace_back("busy port");
  if (outcome.steady == false && !outcome.uncertainty_percent) remarks.emplace_back("unsteady");
  if (outcome.verified_bytes && !outcome.failure) remarks.emplace_back("verified");
  std::string cell = join(remarks, ", ");
  for (const std::string& note : outcome.notes) cell += (cell.empty() ? "" : " ") + footnotes.mark(note);
  return cell;
}

std::vector<Column> link_columns() {
  std::vector<Column> columns;
  for (const char* end : {"Server", "Client"}) {
    extend(columns, {{end, Align::left}, {"GID"}, {"Address", Align::left}, {"NUMA"}});
  }
  extend(columns, {{"Test", Align::left}, {"Size"}});
  return columns;
}

Cells link_cells(const RunRecord& report, const Trial& trial, bool with_placement) {
  Cells cells;
  for (const Side side : both_sides) {
    const NicRef nic = end_of(trial, side);
    const NicAddress* address = with_placement ? report.address_of(trial, side) : nullptr;
    cells.push_back(nic_label(report, nic));
    cells.push_back(address != nullptr ? integer_cell(address->gid_index) : "");
    cells.push_back(address != nullptr && !address->gid_index ? address->text : "");
    cells.push_back(with_placement ? integer_cell(report.nic(nic).numa_node) : "");
  }
  const Measurement& measurement = trial.measurement;
  const bool reach = measurement.purpose == Purpose::reach;
  cells.push_back(reach ? "reach" : test_label(measurement.test, measurement.transport));
  cells.push_back(reach ? "" : format_size(measurement.size_bytes));
  return cells;
}

struct RateUnits {
  FigureUnit bandwidth;
  FigureUnit messages;
};

RateUnits rate_units(const std::vector<const Trial*>& trials) {
  double gbps = 0;
  double mpps = 0;
  for (const Trial* trial : trials) {
    gbps = std::max(gbps, trial->outcome.bandwidth_gbps.value_or(0));
    mpps = std::max(mpps, trial->outcome.message_rate_mpps.value_or(0));
  }
  return {FigureUnit::of_bandwidth(gbps), FigureUnit::of_message_rate(mpps)};
}

Cells bandwidth_cells(const RunRecord& report, const Trial& trial, const RateUnits& units) {
  const auto percent = line_rate_percent(report, trial);
  const Boxed<WorstInterval>& worst = trial.outcome.worst_interval;
  return {std::to_string(trial.measurement.qps),
          figure_cell(trial.outcome.bandwidth_gbps, units.bandwidth),
          uncertainty_cell(trial.outcome),
          worst ? figure_cell(worst->gbps, units.bandwidth) : "",
          percent ? fmt::format("{:.0f}%", *percent) : "",
          figure_cell(trial.outcome.message_rate_mpps, units.messages)};
}

Cells latency_cells(const Trial& trial) {
  if (!trial.outcome.latency_us) return Cells(8);
  const LatencyFigures& us = *trial.outcome.latency_us;
  Cells cells;
  for (const double value : {us.min, us.median, us.mean, us.stdev, us.p99, us.p999, us.max}) {
    cells.push_back(value < 1 ? fmt::format("{:.3f}", value) : figure_text(value));
  }
  cells.insert(cells.begin() + 2, uncertainty_cell(trial.outcome));
  return cells;
}

}  // namespace

std::vector<const Trial*> all_trials(const RunRecord& report) {
  std::vector<const Trial*> trials;
  trials.reserve(report.trials.size());
  for (const Trial& trial : report.trials) trials.push_back(&trial);
  return trials;
}

ResultTables result_tables(const RunRecord& report, std::vector<const Trial*> trials) {
  const auto order = [](const Trial* trial) {
    const Measurement& m = trial->measurement;
    return std::tuple(m.server.node, m.client.node, m.server.nic, m.client.nic, m.test, m.purpose, m.size_bytes, trial);
  };
  std::sort(trials.begin(), trials.end(), [&](const Trial* a, const Trial* b) { return order(a) < order(b); });
  const auto any = [&](auto holds) { return std::any_of(trials.begin(), trials.end(), holds); };
  const bool tcp = any([](const Trial* trial) { return trial->measurement.transport == Transport::tcp; });
  const bool has_bandwidth = any([](const Trial* trial) { return trial->outcome.bandwidth_gbps.has_value(); });
  const RateUnits units = rate_units(trials);

  ResultTables tables{{"Bandwidth", link_columns(), {}}, {"Latency in microseconds", link_columns(), {}}, {}};
  extend(tables.bandwidth.columns, {{tcp ? "Streams" : "QPs"},
                                    {std::string(units.bandwidth.name())},
                                    {"+/-"},
                                    {"Worst"},
                                    {"Of line"},
                                    {std::string(units.messages.name())},
                                    {"", Align::left}});
  extend(tables.latency.columns,
         {{"Min"}, {"Median"}, {"+/-"}, {"Mean"}, {"Stdev"}, {"p99"}, {"p99.9"}, {"Max"}, {"", Align::left}});
  Footnotes footnotes(tables.footnotes);
  for (const bool latency : {false, true}) {
    for (const Trial* trial : trials) {
      const bool reach = trial->measurement.purpose == Purpose::reach;
      if (latency != (reach ? !has_bandwidth : is_latency(trial->measurement.test))) continue;
      // The latency table has no room to repeat what the bandwidth table says.
      Cells cells = link_cells(report, *trial, !latency || !has_bandwidth);
      extend(cells, latency ? latency_cells(*trial) : reach ? Cells(6) : bandwidth_cells(report, *trial, units));
      cells.push_back(remarks_cell(*trial, footnotes));
      (latency ? tables.latency : tables.bandwidth).rows.push_back(std::move(cells));
    }
  }
  const auto has_figure = [](const Trial* trial) { return figure_of(*trial).has_value(); };
  if (!any(has_figure)) tables.latency.title = tables.bandwidth.title = "";
  return tables;
}

Table gpu_table(const RunRecord& report) {
  std::set<std::tuple<NicRef, std::string_view, std::string_view, std::string_view>> uses;
  for (const Trial& trial : report.trials) {
    for (const Side side : both_sides) {
      const auto& gpu = facts_of(trial, side).gpu;
      if (gpu) uses.emplace(end_of(trial, side), gpu->pci, gpu->method.name(), gpu->distance);
    }
  }
  Table table{"GPU memory", {}, {}};
  for (const char* heading : {"NIC", "GPU", "Method", "Distance"}) table.columns.push_back({heading, Align::left});
  for (const auto& [nic, pci, method, distance] : uses) {
    table.rows.push_back({nic_label(report, nic), std::string(pci), std::string(method), std::string(distance)});
  }
  return table;
}

Table matching_table(const RunRecord& report, const HostPair& pair, const std::vector<FigureSeries>& series) {
  std::set<std::tuple<int, int, NicRef, NicRef>> matched;
  for (const Trial* trial : pair.trials) {
    const Measurement& m = trial->measurement;
    if (!trial->matched) continue;
    matched.emplace(report.nic(m.client).numa_node.value_or(-1), report.nic(m.server).numa_node.value_or(-1), m.client,
                    m.server);
  }
  Table table{"Best matching within each pair of NUMA nodes",
              {{"NUMA", Align::left}, {"Client", Align::left}, {"Server", Align::left}},
              {}};
  std::vector<std::pair<TrialGrid, FigureUnit>> grids;
  for (const FigureSeries& one : series) {
    const FigureUnit unit = FigureUnit::of_series(pair, one);
    table.columns.push_back({fmt::format("{} {}", test_label(one.test, one.transport), unit.name())});
    grids.emplace_back(trial_grid(report, pair, one), unit);
  }
  const auto numa_text = [](int node) { return node < 0 ? "?" : std::to_string(node); };
  for (const auto& [client_numa, server_numa, client, server] : matched) {
    Cells cells{client_numa < 0 && server_numa < 0 ? "" : numa_text(client_numa) + "-" + numa_text(server_numa),
                nic_label(report, client), nic_label(report, server)};
    for (const auto& [grid, unit] : grids) {
      const Trial* trial = grid[client.nic][server.nic];
      cells.push_back(trial != nullptr ? figure_cell(figure_of(*trial), unit) : "");
    }
    table.rows.push_back(std::move(cells));
  }
  return table;
}

}  // namespace rdma_probe::report
