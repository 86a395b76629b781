// Cells of a matrix that share no NIC may still share an uplink or a host's memory. That can only slow them. So the
// best cell is measured again alone, as a control: a cell that came near the control was not held back, and every other
// cell is measured again alone too.

#include <map>

#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double undisturbed_share = 0.98;

using CellKind = std::tuple<Test, std::uint64_t, Purpose>;
CellKind kind_of(const Measurement& cell) { return {cell.test, cell.size_bytes, cell.purpose}; }

bool is_load(const Measurement& cell) { return !cell.is_check() && !is_latency(cell.test) && !cell.retest; }

void run_cells(const Round& round, const std::vector<std::size_t>& cells, std::optional<std::uint32_t> at_once,
               const RunRound& run_round, std::vector<Outcome>& outcomes) {
  Round part{.max_concurrent = at_once};
  for (const std::size_t cell : cells) part.measurements.push_back(round.measurements[cell]);
  std::vector<Outcome> results = cells.empty() ? std::vector<Outcome>() : run_round(part);
  for (std::size_t index = 0; index < cells.size(); ++index) outcomes[cells[index]] = std::move(results.at(index));
}

// In the order given, a row's cells would all wait for one NIC. Each diagonal has every NIC once.
void order_by_diagonals(const Round& round, std::vector<std::size_t>& cells) {
  std::map<NicRef, std::size_t> rows;
  std::map<NicRef, std::size_t> columns;
  for (const std::size_t cell : cells) {
    rows.try_emplace(round.measurements[cell].client, rows.size());
    columns.try_emplace(round.measurements[cell].server, columns.size());
  }
  const std::size_t size = std::max(rows.size(), columns.size());
  const auto place = [&](std::size_t cell) {
    const Measurement& made = round.measurements[cell];
    return std::pair(kind_of(made), (columns[made.server] + size - rows[made.client]) % size);
  };
  std::stable_sort(cells.begin(), cells.end(), [&](auto a, auto b) { return place(a) < place(b); });
}

}  // namespace

bool cells_may_overlap(const Fabric& fabric, const Round& round) {
  if (!fabric.coverage.across_rails || fabric.single_node() || fabric.settings.max_concurrent == 1U) return false;
  const auto& all = round.measurements;
  return std::count_if(all.begin(), all.end(), is_load) > 2 && std::all_of(all.begin(), all.end(), [&](auto& cell) {
           const Link link = fabric.link_of(cell);
           return fabric.has_line_rate(link.server) && fabric.has_line_rate(link.client);
         });
}

std::vector<Outcome> run_cells_together(Round& round, const RunRound& run_round) {
  std::vector<Outcome> outcomes(round.measurements.size());
  std::vector<std::size_t> loads;
  std::vector<std::size_t> alone;
  for (std::size_t cell = 0; cell < outcomes.size(); ++cell)
    (is_load(round.measurements[cell]) ? loads : alone).push_back(cell);
  run_cells(round, alone, 1, run_round, outcomes);
  order_by_diagonals(round, loads);
  run_cells(round, loads, round.max_concurrent, run_round, outcomes);

  std::map<CellKind, std::size_t> best;
  for (const std::size_t cell : loads) {
    std::size_t& known = best.try_emplace(kind_of(round.measurements[cell]), cell).first->second;
    if (outcomes[cell].bandwidth_gbps > outcomes[known].bandwidth_gbps) known = cell;
  }
  std::vector<std::size_t> controls;
  for (auto& entry : best) {
    round.measurements.push_back(Measurement(round.measurements[entry.second]));
    controls.push_back(entry.second = round.measurements.size() - 1);
  }
  outcomes.resize(round.measurements.size());
  run_cells(round, controls, 1, run_round, outcomes);

  std::erase_if(loads, [&](std::size_t cell) {
    const std::optional<double> control_gbps = outcomes[best[kind_of(round.measurements[cell])]].bandwidth_gbps;
    const bool stopped = outcomes[controls.front()].failed_as(FailureKind::interrupted);
    return stopped || (control_gbps && outcomes[cell].bandwidth_gbps >= undisturbed_share * *control_gbps);
  });
  run_cells(round, loads, 1, run_round, outcomes);
  for (const std::size_t cell : controls) round.measurements[cell].purpose = Purpose::control;
  return outcomes;
}

}  // namespace rdma_probe::plan
