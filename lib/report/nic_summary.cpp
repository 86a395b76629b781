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

// What its peers have reached at their own end of its flows, with anyone.
PerNic<NicFigures> peers_figures(const Report& report, const FigureSeries& series, const PerNic<NicFigures>& figures) {
  PerNic<NicFigures> peers(report);
  const bool pulls = verb_of(series.test) == Verb::read;
  for (const Trial& trial : report.trials()) {
    if (!belongs_to(trial, series) || !figure_of(trial)) continue;
    const NicRef from = end_of(trial, pulls ? Side::server : Side::client);
    const NicRef to = end_of(trial, pulls ? Side::client : Side::server);
    peers[from].send = std::max(peers[from].send, figures[to].receive);
    peers[to].receive = std::max(peers[to].receive, figures[from].send);
  }
  return peers;
}

// A NIC between slow peers reads no better than they do, which says nothing of it.
std::optional<double> own_gbps(const NicFigures& own, const NicFigures& peers, double median_gbps) {
  constexpr double noise_share = 0.03;
  std::optional<double> worse;
  for (const auto& [gbps, peers_gbps] : {std::pair(own.send, peers.send), std::pair(own.receive, peers.receive)}) {
    if (!gbps || peers_gbps < std::min(*gbps * (1 + noise_share), median_gbps * (1 - noise_share))) continue;
    worse = std::min(worse.value_or(*gbps), *gbps);
  }
  return worse;
}

void note_bandwidth(Report& report, const FigureSeries& series) {
  const PerNic<NicFigures> figures = nic_figures(report, series);
  // An unknown NIC's figure may then be that of a busy port or a starved core.
  const std::vector<Finding>& warnings = report.assessment.warnings;
  const bool had_rivals = std::any_of(warnings.begin(), warnings.end(), [](const Finding& each) {
    return each.code == "busy" || each.code == "limited";
  });
  std::map<std::pair<std::optional<std::uint32_t>, std::optional<double>>, std::vector<NicRef>> alike;
  for (const NicRef nic : all_nics(report)) {
    ReportDevice& device = report.nodes[nic.node].devices[nic.nic];
    device.send_gbps = figures[nic].send;
    device.receive_gbps = figures[nic].receive;
    device.peer_percent.reset();
    if (figures[nic].overall(series.test) && !(had_rivals && device.status == name_of(NicStatus::unknown)))
      alike[{device.rail, device.rate_gbps}].push_back(nic);
  }
  const PerNic<NicFigures> peers = peers_figures(report, series, figures);
  for (const auto& [kind, nics] : alike) {
    std::vector<double> rates;
    for (const NicRef nic : nics) rates.push_back(figures[nic].overall(series.test).value_or(0));
    const double median_gbps = spread_of(rates).value_or(Spread{}).median;
    if (nics.size() < fewest_like_nics || median_gbps <= 0) continue;
    for (const NicRef nic : nics) {
      if (const auto gbps = own_gbps(figures[nic], peers[nic], median_gbps))
        report.nodes[nic.node].devices[nic.nic].peer_percent = 100 * *gbps / median_gbps;
    }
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
