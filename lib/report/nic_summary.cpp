#include "report/standing.hpp"

#include "report/yardsticks.hpp"

namespace rdma_probe::report {
namespace {

// Two NICs only ever read the same.
constexpr std::size_t fewest_like_nics = 3;

// What its peers have reached at their own end of its flows, with anyone.
PerNic<NicFigures> peers_figures(const RunRecord& report, const FigureSeries& series,
                                 const PerNic<NicFigures>& figures) {
  PerNic<NicFigures> peers(report);
  const bool pulls = verb_of(series.test) == Verb::read;
  for (const Trial& trial : report.trials) {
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

void note_bandwidth(RunRecord& report, const FigureSeries& series) {
  const PerNic<NicFigures> figures = nic_figures(report, series);
  // An unknown NIC's figure may then be that of a busy port or a starved core.
  const std::vector<Finding>& warnings = report.warnings;
  const bool had_rivals = std::any_of(warnings.begin(), warnings.end(), [](const Finding& each) {
    return each.code == Cause::busy || each.code == Cause::limited;
  });
  const auto kind_of = [&](NicRef nic) { return std::pair(report.summary(nic).rail, report.nic(nic).rate_gbps); };
  std::map<decltype(kind_of({})), std::size_t> counts;
  for (const NicRef nic : report.nics()) counts[kind_of(nic)] += figures[nic].overall(series.test) ? 1 : 0;
  const Yardsticks yardsticks(report, series, Yardsticks::Kind::median);
  const PerNic<NicFigures> peers = peers_figures(report, series, figures);
  for (const NicRef nic : report.nics()) {
    NicSummary& summary = report.summary(nic);
    summary.send_gbps = figures[nic].send;
    summary.receive_gbps = figures[nic].receive;
    const std::optional<double> gbps = own_gbps(figures[nic], peers[nic], yardsticks.figure(nic));
    const bool tells =
        gbps && counts[kind_of(nic)] >= fewest_like_nics && !(had_rivals && summary.status == NicStatus::unknown);
    summary.peer_percent = tells ? std::optional(100 * yardsticks.merit(nic, *gbps)) : std::nullopt;
  }
}

}  // namespace

void summarize_nics(RunRecord& report) {
  const std::vector<FigureSeries> all = headline_series(report);
  const auto latency =
      std::find_if(all.begin(), all.end(), [](const FigureSeries& each) { return is_latency(each.test); });
  if (latency != all.begin()) note_bandwidth(report, all.front());
  if (latency == all.end()) return;
  const PerNic<NicFigures> figures = nic_figures(report, *latency);
  for (const NicRef nic : report.nics()) report.summary(nic).latency_us = figures[nic].overall(latency->test);
}

}  // namespace rdma_probe::report
