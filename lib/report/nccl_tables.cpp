#include <fmt/format.h>

#include <map>

#include "base/hostlist.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string short_list(std::vector<std::string> nodes) {
  constexpr std::size_t most_characters = 32;
  const std::size_t count = nodes.size();
  std::string list = fold_hostlist(std::move(nodes));
  return list.size() <= most_characters ? list : counted(count, "node");
}

std::string scope_text(const Collective& collective) {
  if (collective.gpu) return fmt::format("rail of GPU {}", *collective.gpu);
  return collective.scope == CollectiveScope::node ? "in a node" : "all GPUs";
}

// Of several collectives it gives the median, and the least and the greatest.
std::vector<std::string> row_of(const std::vector<const Collective*>& alike) {
  std::vector<std::string> nodes;
  std::vector<double> figures;
  std::size_t failed = 0;
  std::uint64_t size_bytes = 0;
  for (const Collective* each : alike) {
    nodes.insert(nodes.end(), each->nodes.begin(), each->nodes.end());
    if (each->bus_gbytes_per_s) figures.push_back(*each->bus_gbytes_per_s);
    failed += each->error_kind ? 1 : 0;
    size_bytes = std::max(size_bytes, each->size_bytes.value_or(0));
  }
  std::sort(nodes.begin(), nodes.end());
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  const std::optional<Spread> spread = spread_of(figures);
  const Collective& first = *alike.front();
  return {std::string(name_of(first.operation)),
          scope_text(first) + (first.split ? ", split" : ""),
          short_list(std::move(nodes)),
          alike.size() > 1 ? fmt::format("{} x {}", alike.size(), first.ranks) : std::to_string(first.ranks),
          size_bytes > 0 ? fmt::format("{:.4g} MiB", static_cast<double>(size_bytes) / (1 << 20)) : "",
          spread ? figure_text(spread->median) : "",
          figures.size() > 1 ? figure_text(spread->min) : "",
          figures.size() > 1 ? figure_text(spread->max) : "",
          failed > 0 ? std::to_string(failed) : ""};
}

}  // namespace

std::string collective_label(const Collective& collective) {
  const std::string gpus = collective.gpu ? fmt::format("GPU {}", *collective.gpu) : "the GPUs";
  return fmt::format("{} over {} of {}", name_of(collective.operation), gpus, short_list(collective.nodes));
}

Table nccl_library_table(const RunRecord& report) {
  std::map<std::vector<std::string>, std::vector<std::string>> alike;
  for (const Inventory& node : report.nodes) {
    if (!node.nccl || !node.nccl->library) continue;
    const NcclUse& use = *node.nccl;
    alike[{std::to_string(use.gpus.size()), use.version.value_or(""),
           use.network.value_or("") + (use.provider ? " (" + *use.provider + ")" : ""),
           !use.gpudirect   ? ""
           : *use.gpudirect ? "yes"
                            : "no",
           *use.library}]
        .push_back(node.name);
  }
  Table table{"The job's library",
              {{"Nodes", Align::left},
               {"GPUs"},
               {"Version", Align::left},
               {"Network", Align::left},
               {"GPUDirect", Align::left},
               {"Path", Align::left}}};
  for (auto& [cells, nodes] : alike) {
    table.rows.push_back({short_list(std::move(nodes))});
    table.rows.back().insert(table.rows.back().end(), cells.begin(), cells.end());
  }
  return table;
}

Table collective_table(const RunRecord& report, bool lists_each) {
  std::map<std::tuple<CollectiveScope, std::optional<std::uint32_t>, bool, Operation, std::uint32_t, std::size_t>,
           std::vector<const Collective*>>
      rows;
  for (const Collective& each : report.collectives) {
    const std::size_t place = lists_each ? &each - report.collectives.data() : 0;
    rows[{each.scope, each.gpu, each.split, each.operation, UINT32_MAX - each.ranks, place}].push_back(&each);
  }
  Table table{"Collectives, bus bandwidth",
              {{"Operation", Align::left},
               {"Over", Align::left},
               {"Nodes", Align::left},
               {"Ranks"},
               {"Size"},
               {"GB/s"},
               {"Least"},
               {"Most"},
               {"Failed"},
               {"", Align::left}}};
  for (const auto& row : rows) {
    const std::size_t first = row.second.front() - report.collectives.data();
    const auto cites_it = [&](const Finding& finding) { return finding.collective == first; };
    table.rows.push_back(row_of(row.second));
    if (row.second.size() == 1 && std::ranges::any_of(report.findings, cites_it))
      table.rows.back().emplace_back("in a finding");
  }
  return table;
}

}  // namespace rdma_probe::report
