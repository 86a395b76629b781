#include "report/blame.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::report {

PerNic<Blame> blame_nics(const Report& report) {
  PerNic<Blame> blames(report);
  std::unordered_multimap<std::string_view, std::uint32_t> nodes;
  for (std::uint32_t i = 0; i < report.nodes.size(); ++i) nodes.emplace(report.nodes[i].name, i);
  const auto mark = [&](std::string_view node, const std::optional<std::string>& name, std::optional<int> port,
                        Blame blame) {
    for (auto [place, end] = nodes.equal_range(node); place != end; ++place) {
      for (const NicRef nic : nics_of(report, place->second)) {
        const ReportDevice& device = report.device(nic);
        if ((!name || *name == device.name) && (!port || *port == device.port)) {
          blames[nic] = std::max(blames[nic], blame);
        }
      }
    }
  };
  const auto mark_ends = [&](const Finding& finding, Blame blame) {
    if (finding.node) mark(*finding.node, finding.device, finding.port, blame);
    if (finding.peer && finding.kind == "link")
      mark(finding.peer->node, finding.peer->device, finding.peer->port, blame);
  };
  for (const Finding& warning : report.assessment.warnings) mark_ends(warning, Blame::doubt);
  for (const Finding& finding : report.assessment.findings) {
    mark_ends(finding, finding.kind == "link" ? Blame::link : finding.device ? Blame::nic : Blame::node);
  }
  return blames;
}

std::string exclude_list(const Report& report) {
  std::vector<std::string> names;
  std::set<std::string> switches;
  for (const Finding& finding : report.assessment.findings) {
    if (finding.node) names.push_back(*finding.node);
    if (finding.peer && finding.kind == "link") names.push_back(finding.peer->node);
    if (finding.switch_name && finding.kind == "switch") switches.insert(*finding.switch_name);
  }
  for (const ReportNode& node : report.nodes) {
    if (!node.switches.empty() && switches.contains(node.switches.back())) names.push_back(node.name);
  }
  return fold_hostlist(std::move(names));
}

std::string exclude_option(const Report& report) {
  const std::string list = exclude_list(report);
  if (list.empty()) return "";
  std::string bare = list;
  std::erase_if(bare, [](char c) { return c == '[' || c == ']'; });
  return "--exclude=" + (shell_quote(bare) == bare ? list : shell_quote(list));
}

}  // namespace rdma_probe::report
