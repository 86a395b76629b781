#include "report/export/healthy_nics.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {

HealthyNics::HealthyNics(const RunRecord& report) : report_(report), healthy_(report) {
  // A matrix shows that both ends of a bad link work with other NICs. Elsewhere either end may be the cause.
  const Blame tolerated = report.mode == Mode::matrix ? Blame::link : Blame::doubt;
  for (const Trial& trial : report.trials) {
    for (const Side side : both_sides) {
      const NicRef nic = end_of(trial, side);
      const bool shown_good = report.summary(nic).status.value_or(NicStatus::good) == NicStatus::good;
      if (figure_of(trial) && report.summary(nic).blame <= tolerated && shown_good) healthy_[nic] = 1;
    }
  }
}

std::vector<std::uint32_t> HealthyNics::usable_nodes(const std::optional<std::string>& name,
                                                     std::vector<std::string>& warnings) const {
  std::vector<std::uint32_t> usable;
  std::vector<std::string> unusable;
  std::vector<std::string> names;
  std::vector<NicRef> left_out;
  for (std::uint32_t node = 0; node < report_.nodes.size(); ++node) {
    names.push_back(report_.nodes[node].name);
    if (name && *name != names.back()) continue;
    std::vector<NicRef> unhealthy;
    for (const NicRef nic : report_.nics_of(node)) {
      if (!contains(nic)) unhealthy.push_back(nic);
    }
    if (unhealthy.size() == report_.nics_of(node).size()) {
      unusable.push_back(names.back());
    } else {
      usable.push_back(node);
      left_out.insert(left_out.end(), unhealthy.begin(), unhealthy.end());
    }
  }
  if (name && usable.empty() && unusable.empty()) {
    throw UsageError("the report has no node '{}'; it has {}", *name, fold_hostlist(names));
  }
  if (usable.empty())
    throw Error("the report shows no healthy NIC{}, so there is nothing to export", name ? " on " + *name : "");
  if (!unusable.empty())
    warnings.push_back(fmt::format("no NIC is healthy on {}; keep jobs off there", fold_hostlist(unusable)));
  if (!left_out.empty()) {
    warnings.push_back(fmt::format("left out as faulty or untested: {}{}", nic_label(report_, left_out.front()),
                                   left_out.size() > 1 ? " and " + counted(left_out.size() - 1, "more NIC") : ""));
  }
  return usable;
}

// The main one is the type with the most bandwidth in all, or where that is unknown the most NICs.
void HealthyNics::keep_main_link_type(const std::vector<std::uint32_t>& nodes, std::vector<std::string>& warnings) {
  std::vector<NicRef> nics;
  std::map<NicKind, std::pair<double, std::size_t>> gbps_and_count;
  for (const std::uint32_t node : nodes) {
    for (const NicRef nic : report_.nics_of(node)) {
      const Nic& device = report_.nic(nic);
      if (!contains(nic) || device.kind == NicKind::other) continue;
      nics.push_back(nic);
      gbps_and_count[device.kind].first += report_.summary(nic).line_rate_gbps.value_or(device.rate_gbps.value_or(0));
      ++gbps_and_count[device.kind].second;
    }
  }
  if (gbps_and_count.size() < 2) return;
  const auto has_less = [](const auto& left, const auto& right) { return left.second < right.second; };
  const NicKind main = std::max_element(gbps_and_count.begin(), gbps_and_count.end(), has_less)->first;
  std::set<std::string> others;
  for (const NicRef nic : nics) {
    if (report_.nic(nic).kind == main) continue;
    healthy_[nic] = 0;
    others.insert(device_label(report_.nic(nic)));
  }
  warnings.push_back(fmt::format("link types cannot be mixed, so only {} NICs are listed, and not {}", name_of(main),
                                 join({others.begin(), others.end()}, ", ")));
}

void HealthyNics::keep_common(const std::vector<std::uint32_t>& nodes, std::vector<std::string>& warnings) {
  keep_main_link_type(nodes, warnings);
  std::set<std::string> bad_somewhere;
  for (const std::uint32_t node : nodes) {
    for (const NicRef nic : report_.nics_of(node)) {
      if (!contains(nic)) bad_somewhere.insert(device_label(report_.nic(nic)));
    }
  }
  std::set<std::string> dropped;
  for (const std::uint32_t node : nodes) {
    const std::vector<NicRef> nics = report_.nics_of(node);
    for (const NicRef nic : nics) {
      const std::string name = device_label(report_.nic(nic));
      if (bad_somewhere.contains(name) && std::exchange(healthy_[nic], 0) != 0) dropped.insert(name);
    }
    if (std::none_of(nics.begin(), nics.end(), [this](NicRef nic) { return contains(nic); })) {
      throw Error("no device is healthy on every node; choose one node with --node NAME");
    }
  }
  for (const std::string& name : dropped) {
    warnings.push_back(name + " is left out for all nodes; --node NAME exports for one node alone");
  }
}

}  // namespace rdma_probe::report
