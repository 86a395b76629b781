#include "report/yardsticks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/blame.hpp"

namespace rdma_probe::report {
namespace {

// A NIC on no rail goes with those of its name.
using RailKey = std::pair<std::optional<std::uint32_t>, std::string_view>;

RailKey rail_key(const ReportDevice& device) { return {device.rail, device.rail ? std::string_view() : device.name}; }

template <class Key>
class FigureGroups {
 public:
  void add(const Key& key, double figure) { groups_[key].figures.push_back(figure); }
  std::optional<Spread> spread(const Key& key) {
    Group& group = groups_[key];
    if (!group.spread) group.spread = spread_of(group.figures);
    return group.spread;
  }

 private:
  struct Group {
    std::vector<double> figures;
    std::optional<Spread> spread;
  };
  std::map<Key, Group> groups_;
};

// A finding on a rail names one of its devices, and no node.
std::set<RailKey> faulty_rails(const Report& report, const std::vector<NicRef>& nics) {
  std::set<RailKey> rails;
  for (const Finding& finding : report.assessment.findings) {
    if (finding.kind != "rail") continue;
    const auto named = std::find_if(nics.begin(), nics.end(), [&](NicRef nic) {
      return report.device(nic).name == finding.device && report.device(nic).port == finding.port.value_or(1);
    });
    if (named != nics.end()) rails.insert(rail_key(report.device(*named)));
  }
  return rails;
}

}  // namespace

Yardsticks::Yardsticks(const Report& report, const FigureSeries& series, Kind kind)
    : test_(series.test), figures_(report) {
  const std::vector<NicRef> nics = all_nics(report);
  const PerNic<NicFigures> figures = nic_figures(report, series);
  const PerNic<Blame> blames = blame_nics(report);
  const std::set<RailKey> faulty = faulty_rails(report, nics);
  FigureGroups<std::pair<RailKey, std::optional<double>>> by_rate;
  FigureGroups<RailKey> by_rail;
  FigureGroups<bool> by_health;
  for (const NicRef nic : nics) {
    const ReportDevice& device = report.device(nic);
    const auto figure = figures[nic].overall(test_);
    if (!figure) continue;
    const bool healthy =
        blames[nic] <= Blame::doubt && device.status != name_of(NicStatus::bad) && !faulty.contains(rail_key(device));
    by_health.add(healthy, *figure);
    if (healthy) by_rail.add(rail_key(device), *figure);
    // A link that trained at a lower rate must not become its own yardstick.
    if (healthy && blames[nic] == Blame::none) by_rate.add({rail_key(device), device.rate_gbps}, *figure);
  }
  const auto pick = kind == Kind::median ? &Spread::median : is_latency(test_) ? &Spread::min : &Spread::max;
  for (const NicRef nic : nics) {
    const ReportDevice& device = report.device(nic);
    std::optional<Spread> like = by_rate.spread({rail_key(device), device.rate_gbps});
    if (!like) like = by_rail.spread(rail_key(device));
    if (!like) like = by_health.spread(true);
    if (!like) like = by_health.spread(false);
    figures_[nic] = like.value_or(Spread{}).*pick;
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
