#include "report/nic_summary.hpp"

#include "report/figures.hpp"

namespace rdma_probe::report {
namespace {

// Two NICs only ever read the same.
constexpr std::size_t fewest_like_nics = 3;

void note_guids(Report& report) {
  for (std::size_t node = 0; node < std::min(report.nodes.size(), report.inventories.size()); ++node) {
    for (ReportDevice& device : report.nodes[node].devices) {
      for (const InventoryNic& entry : report.inventories[node].nics) {
        if (entry.nic.card && entry.nic.name == device.name) device.guid = entry.nic.card->guid;
      }
    }
  }
}

void note_bandwidth(Report& report, const FigureSeries& series) {
  const PerNic<NicFigures> figures = nic_figures(report, series);
  // An unknown NIC's figure may then be that of a busy port or a starved core.
  const std::vector<Finding>& warnings = report.assessment.warnings;
  const bool had_rivals = std::any_of(warnings.begin(), warnings.end(), [](const Finding& each) {
    return each.code == "busy" || each.code == "limited";
  });
  std::map<std::pair<std::optional<std::uint32_t>, std::optional<double>>,
           std::vector<std::pair<ReportDevice*, double>>>
      alike;
  for (const NicRef nic : all_nics(report)) {
    ReportDevice& device = report.nodes[nic.node].devices[nic.nic];
    device.send_gbps = figures[nic].send;
    device.receive_gbps = figures[nic].receive;
    device.peer_percent.reset();
    const std::optional<double> gbps = figures[nic].overall(series.test);
    if (gbps && !(had_rivals && device.status == name_of(NicStatus::unknown)))
      alike[{device.rail, device.rate_gbps}].emplace_back(&device, *gbps);
  }
  for (const auto& [kind, nics] : alike) {
    std::vector<double> rates;
    for (const auto& nic : nics) rates.push_back(nic.second);
    const double median_gbps = spread_of(rates).value_or(Spread{}).median;
    if (nics.size() < fewest_like_nics || median_gbps <= 0) continue;
    for (const auto& [device, gbps] : nics) device->peer_percent = 100 * gbps / median_gbps;
  }
}

}  // namespace

void summarize_nics(Report& report) {
  note_guids(report);
  const std::vector<FigureSeries> all = headline_series(report);
  const auto latency =
      std::find_if(all.begin(), all.end(), [](const FigureSeries& each) { return is_latency(each.test); });
  if (latency != all.begin()) note_bandwidth(report, all.front());
  if (latency == all.end()) return;
  const PerNic<NicFigures> figures = nic_figures(report, *latency);
  for (const NicRef nic : all_nics(report))
    report.nodes[nic.node].devices[nic.nic].latency_us = figures[nic].overall(latency->test);
}

}  // namespace rdma_probe::report
