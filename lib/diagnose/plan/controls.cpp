// Cells of a matrix that share no NIC may still share an uplink or a host's memory. That can only slow them. So the
// best cell is measured again alone, as a control: a cell that came near the control was not held back, and every other
// cell is measured again alone too.

#include <map>
#include <numeric>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double undisturbed_share = 0.98;

using CellKind = std::tuple<Test, std::uint64_t, Purpose>;
CellKind kind_of(const Measurement& cell) { return {cell.test, cell.size_bytes, cell.purpose}; }

void run_cells(std::vector<Trial>& trials, const std::vector<std::size_t>& cells, std::optional<std::uint32_t> at_once,
               Stream& stream) {
  const auto key_of = [](const Measurement& cell) { return std::tuple(kind_of(cell), cell.server, cell.client); };
  std::map<decltype(key_of({})), std::size_t> places;
  for (const std::size_t cell : cells) {
    places[key_of(trials[cell].measurement)] = cell;
    stream.submit({.measurement = trials[cell].measurement, .max_concurrent = at_once});
  }
  std::vector<Trial> results;
  while (stream.collect(results)) continue;
  for (Trial& result : results) trials[places.at(key_of(result.measurement))] = std::move(result);
}

// In the order given, a row's cells would all wait for one NIC. Each diagonal has every NIC once.
void order_by_diagonals(const std::vector<Measurement>& all, std::vector<std::size_t>& cells) {
  std::map<NicRef, std::size_t> rows;
  std::map<NicRef, std::size_t> columns;
  for (const Measurement& cell : all) {
    rows.try_emplace(cell.client, rows.size());
    columns.try_emplace(cell.server, columns.size());
  }
  const std::size_t size = std::max(rows.size(), columns.size());
  const auto place = [&](std::size_t cell) {
    return std::pair(kind_of(all[cell]), (columns[all[cell].server] + size - rows[all[cell].client]) % size);
  };
  std::stable_sort(cells.begin(), cells.end(), [&](auto a, auto b) { return place(a) < place(b); });
}

}  // namespace

bool cells_may_overlap(const Fabric& fabric, const std::vector<Measurement>& cells) {
  return !fabric.single_node() && fabric.settings.max_concurrent != 1U && cells.size() > 2 &&
         std::all_of(cells.begin(), cells.end(), [&](auto& cell) {
           const Link link = fabric.link_of(cell);
           return fabric.has_line_rate(link.server) && fabric.has_line_rate(link.client);
         });
}

std::vector<Trial> run_cells_together(const Fabric& fabric, const std::vector<Measurement>& cells, Stream& stream) {
  std::vector<Trial> trials(cells.size());
  std::transform(cells.begin(), cells.end(), trials.begin(), [](const Measurement& cell) { return Trial{cell}; });
  std::vector<std::size_t> loads(cells.size());
  std::iota(loads.begin(), loads.end(), 0);
  order_by_diagonals(cells, loads);
  run_cells(trials, loads, fabric.settings.max_concurrent, stream);

  std::map<CellKind, std::size_t> best;
  for (const std::size_t cell : loads) {
    std::size_t& known = best.try_emplace(kind_of(cells[cell]), cell).first->second;
    if (trials[cell].outcome.bandwidth_gbps > trials[known].outcome.bandwidth_gbps) known = cell;
  }
  std::vector<std::size_t> controls;
  for (auto& entry : best) {
    trials.push_back({cells[entry.second]});
    controls.push_back(entry.second = trials.size() - 1);
  }
  run_cells(trials, controls, 1, stream);

  std::erase_if(loads, [&](std::size_t cell) {
    const std::optional<double> control_gbps = trials[best[kind_of(cells[cell])]].outcome.bandwidth_gbps;
    const bool stopped = trials[controls.front()].outcome.failed_as(FailureKind::interrupted);
    return stopped || (control_gbps && trials[cell].outcome.bandwidth_gbps >= undisturbed_share * *control_gbps);
  });
  run_cells(trials, loads, 1, stream);
  for (const std::size_t cell : controls) trials[cell].measurement.purpose = Purpose::control;
  return trials;
}

}  // namespace rdma_probe::plan
