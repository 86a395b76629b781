#include "report/yardsticks.hpp"

#include <set>

namespace rdma_probe::report {
namespace {

// A NIC on no rail goes with those of its name.
using RailKey = std::pair<std::optional<std::uint32_t>, std::string_view>;

RailKey rail_key(const RunRecord& report, NicRef nic) {
  const std::optional<std::uint32_t>& rail = report.summary(nic).rail;
  return {rail, rail ? std::string_view() : report.nic(nic).name};
}

// From the narrowest circle of peers to the widest: sound NICs of its rail and rate, healthy ones of its rail, all
// healthy ones, and all.
using Circle = std::tuple<std::size_t, RailKey, std::optional<double>>;

std::array<Circle, 4> circles_of(const RunRecord& report, NicRef nic) {
  const RailKey rail = rail_key(report, nic);
  return {{{0, rail, report.nic(nic).rate_gbps}, {1, rail, {}}, {2, {}, {}}, {3, {}, {}}}};
}

std::set<RailKey> faulty_rails(const RunRecord& report) {
  std::set<RailKey> rails;
  for (const Finding& finding : report.findings) {
    if (finding.kind != FindingKind::rail) continue;
    for (const NicRef nic : nics_of_rails(report, finding)) rails.insert(rail_key(report, nic));
  }
  return rails;
}

}  // namespace

// A finding on a rail names one of its devices, and no node.
std::vector<NicRef> nics_of_rails(const RunRecord& report, const Finding& finding) {
  std::vector<NicRef> nics = report.nics();
  if (finding.kind == FindingKind::fabric) return nics;
  const auto named = std::find_if(nics.begin(), nics.end(), [&](NicRef nic) {
    return report.nic(nic).name == finding.device && report.nic(nic).port == finding.port.value_or(1);
  });
  if (named == nics.end()) return {};
  std::erase_if(nics, [&report, rail = rail_key(report, *named)](NicRef nic) { return rail_key(report, nic) != rail; });
  return nics;
}

Yardsticks::Yardsticks(const RunRecord& report, const FigureSeries& series, Kind kind)
    : test_(series.test), figures_(report) {
  const std::vector<NicRef> nics = report.nics();
  const PerNic<NicFigures> figures = nic_figures(report, series);
  const std::set<RailKey> faulty = faulty_rails(report);
  PeerFigures<Circle> peers;
  for (const NicRef nic : nics) {
    const NicSummary& summary = report.summary(nic);
    const bool healthy =
        summary.blame <= Blame::doubt && summary.status != NicStatus::bad && !faulty.contains(rail_key(report, nic));
    // A link that trained at a lower rate must not become its own yardstick.
    const std::size_t narrowest = !healthy ? 3 : summary.blame == Blame::none ? 0 : 1;
    const std::optional<double> figure = figures[nic].overall(test_);
    for (const Circle& circle : circles_of(report, nic)) {
      if (figure && std::get<0>(circle) >= narrowest) peers.add(circle, *figure);
    }
  }
  for (const NicRef nic : nics) {
    for (const Circle& circle : circles_of(report, nic)) {
      const auto figure =
          kind == Kind::median ? peers.median(circle) : peers.quantile(circle, is_latency(test_) ? 0 : 1);
      figures_[nic] = figure.value_or(0);
      if (figure) break;
    }
  }
}

double Yardsticks::merit(NicRef nic, double figure) const {
  const double yardstick = figures_[nic];
  if (figure <= 0 || yardstick <= 0) return is_latency(test_) ? 1 : 0;
  return is_latency(test_) ? yardstick / figure : figure / yardstick;
}

double Yardsticks::merit(const Measurement& link, double figure) const {
  return std::max(merit(link.client, figure), merit(link.server, figure));
}

}  // namespace rdma_probe::report
