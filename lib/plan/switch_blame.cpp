#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "plan/findings.hpp"

namespace rdma_probe::plan {
namespace {

// Fewer bad NICs under one leaf may well be chance.
constexpr std::size_t fewest_nics_of_a_leaf = 4;
constexpr double least_bad_path_share = 0.75;

// What lies under a leaf, or passes through a switch's uplinks, on one rail.
struct Exposure {
  std::size_t total = 0;
  std::vector<std::size_t> faults;
};
using ExposureByRail = std::map<std::uint32_t, Exposure>;

class SwitchBlame {
 public:
  explicit SwitchBlame(RunState& run)
      : run_(run), fabric_(run.fabric), faults_(run.faults.all()), explained_(faults_.size()) {}

  std::vector<bool> blame(const std::vector<Link>& links) && {
    if (fabric_.switches.size() > 2 && !faults_.empty()) {
      blame_leaves();
      blame_uplinks(links);
    }
    return std::move(explained_);
  }

 private:
  bool confirmed(std::size_t fault) const { return faults_[fault].standing == Standing::confirmed; }
  std::size_t count_confirmed(const std::vector<std::size_t>& faults) const {
    return std::count_if(faults.begin(), faults.end(), [&](std::size_t fault) { return confirmed(fault); });
  }

  void name_switch(SwitchId id, const std::vector<std::size_t>& faults, const std::string& what, bool is_fault) {
    const Fault& example = faults_[*std::find_if(faults.begin(), faults.end(), [&](auto f) { return confirmed(f); })];
    const std::string ends = fabric_.label(example.port) + (example.peer ? " to " + fabric_.label(*example.peer) : "");
    Finding finding{.kind = "switch",
                    .code = example.code,
                    .switch_name = fabric_.switches.name(id),
                    .reason = what,
                    .evidence = {fmt::format("{}: {}", ends, example.reason)}};
    for (const std::size_t fault : faults) explained_[fault] = true;
    if (is_fault) return run_.remarks.fault(std::move(finding));
    run_.remarks.warn(std::move(finding));
  }

  void blame_leaves() {
    std::vector<ExposureByRail> leaves(fabric_.switches.size());
    const auto exposure = [&](const Port& port) -> Exposure& {
      return leaves[fabric_.switches.leaf_of(port.ref.node)][port.rail];
    };
    for (const Port& port : fabric_.ports) {
      if (port.rail != no_rail && !run_.unused_rails[port.rail]) ++exposure(port).total;
    }
    std::vector<bool> counted(fabric_.ports.size());
    for (std::size_t index = 0; index < faults_.size(); ++index) {
      const Fault& fault = faults_[index];
      if (fault.peer || fault.standing == Standing::doubt || counted[fault.port]) continue;
      counted[fault.port] = true;
      exposure(fabric_.ports[fault.port]).faults.push_back(index);
    }
    for (SwitchId leaf = 1; leaf < leaves.size(); ++leaf) {
      const auto all_bad = [](const auto& rail) { return rail.second.faults.size() == rail.second.total; };
      const bool every_rail = std::all_of(leaves[leaf].begin(), leaves[leaf].end(), all_bad);
      std::vector<std::size_t> faults;
      std::vector<std::string> nodes;
      for (const auto& rail : leaves[leaf]) {
        if (!all_bad(rail) || rail.second.total < (every_rail ? 2 : fewest_nics_of_a_leaf)) continue;
        faults.insert(faults.end(), rail.second.faults.begin(), rail.second.faults.end());
      }
      if (faults.size() < fewest_nics_of_a_leaf || count_confirmed(faults) < 2) continue;
      nodes.reserve(faults.size());
      for (const std::size_t fault : faults) nodes.push_back(fabric_.node_name(faults_[fault].port));
      name_switch(leaf, faults,
                  fmt::format("every NIC under it fails{}, {} in all, on {}", every_rail ? "" : " on a rail",
                              faults.size(), brief_hostlist(std::move(nodes))),
                  true);
    }
  }

  // The unexplained bad paths through a switch, on the rails where most paths through it are bad.
  std::vector<std::size_t> bad_paths(const ExposureByRail& rails) const {
    std::vector<std::size_t> faults;
    for (const auto& rail : rails) {
      std::vector<std::size_t> open = rail.second.faults;
      std::erase_if(open, [&](std::size_t fault) { return explained_[fault]; });
      if (static_cast<double>(open.size()) < least_bad_path_share * static_cast<double>(rail.second.total)) continue;
      faults.insert(faults.end(), open.begin(), open.end());
    }
    if (count_confirmed(faults) < 2) faults.clear();
    return faults;
  }

  void blame_uplinks(const std::vector<Link>& links) {
    std::map<std::uint64_t, std::size_t> fault_on;
    for (std::size_t index = 0; index < faults_.size(); ++index) {
      if (faults_[index].peer && faults_[index].standing != Standing::doubt)
        fault_on.emplace(faults_[index].link().key(), index);
    }
    if (fault_on.empty()) return;
    std::vector<ExposureByRail> crossings(fabric_.switches.size());
    std::unordered_set<std::uint64_t> seen;
    std::size_t far_paths = 0;
    for (const Link& link : links) {
      const std::vector<SwitchId> uplinks = fabric_.uplinks_of(link);
      if (uplinks.empty() || run_.faults.condemned(link.server) || run_.faults.condemned(link.client) ||
          run_.unused_rails[fabric_.ports[link.server].rail] || !seen.insert(link.key()).second) {
        continue;
      }
      ++far_paths;
      const auto fault = fault_on.find(link.key());
      for (const SwitchId id : uplinks) {
        Exposure& exposure = crossings[id][fabric_.ports[link.server].rail];
        ++exposure.total;
        if (fault != fault_on.end()) exposure.faults.push_back(fault->second);
      }
    }
    if (!blame_distance(crossings, far_paths)) blame_most_shared(crossings);
  }

  // Where every path between switches is bad, no one of them stands out. If they are only slow, that may be how the
  // fabric is built.
  bool blame_distance(const std::vector<ExposureByRail>& crossings, std::size_t far_paths) {
    std::set<std::size_t> bad;
    for (const ExposureByRail& rails : crossings) {
      for (const auto& rail : rails) bad.insert(rail.second.faults.begin(), rail.second.faults.end());
    }
    const std::vector<std::size_t> faults(bad.begin(), bad.end());
    if (faults.size() < far_paths || count_confirmed(faults) < 2) return false;
    const SwitchId top = common_parent(fabric_.uplinks_of(faults_[faults.front()].link()).back());
    const auto is_slow = [&](std::size_t fault) { return faults_[fault].code == "slow"; };
    const bool only_slow = std::all_of(faults.begin(), faults.end(), is_slow);
    name_switch(top, faults,
                fmt::format("all {} paths between the switches below it are bad{}", faults.size(),
                            only_slow ? ", which may be by design" : ""),
                !only_slow);
    return true;
  }

  SwitchId common_parent(SwitchId id) const { return fabric_.switches.parent(id).value_or(id); }

  void blame_most_shared(const std::vector<ExposureByRail>& crossings) {
    while (true) {
      std::vector<std::size_t> most;
      std::vector<SwitchId> sharing;
      for (SwitchId id = 1; id < crossings.size(); ++id) {
        std::vector<std::size_t> faults = bad_paths(crossings[id]);
        if (faults.size() > most.size()) {
          most = std::move(faults);
          sharing = {id};
        } else if (!faults.empty() && faults == most) {
          sharing.push_back(id);
        }
      }
      if (most.empty()) return;
      std::string what =
          fmt::format("{} paths through its uplinks are bad, while the NICs at their ends are good", most.size());
      if (sharing.size() > 1) {
        what += fmt::format("; the same paths pass {}, and the evidence cannot tell which is at fault",
                            fabric_.switches.name(sharing[1]));
      }
      name_switch(sharing.front(), most, what, true);
    }
  }

  RunState& run_;
  const Fabric& fabric_;
  const std::vector<Fault>& faults_;
  std::vector<bool> explained_;
};

}  // namespace

std::vector<bool> blame_switches(RunState& run, const std::vector<Link>& links) {
  return SwitchBlame(run).blame(links);
}

}  // namespace rdma_probe::plan
