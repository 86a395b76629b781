#include "report/blame.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::report {
namespace {

using NicName = std::tuple<std::string_view, std::string_view, int>;
using NodePair = std::pair<std::string_view, std::string_view>;

std::set<NicName> good_nics(const Report& report) {
  std::set<NicName> good;
  const auto is_link = [](const Finding& finding) { return finding.kind == "link"; };
  if (std::none_of(report.assessment.findings.begin(), report.assessment.findings.end(), is_link)) return good;
  for (const ReportNode& node : report.nodes) {
    for (const ReportDevice& device : node.devices) {
      if (device.status == name_of(NicStatus::good)) good.insert({node.name, device.name, device.port});
    }
  }
  return good;
}

// A bad link between good NICs is avoided by either of its nodes. Those with the most such links are taken first.
void cover_links(std::vector<NodePair> links, std::set<std::string_view>& nodes) {
  std::map<std::string_view, std::size_t> counts;
  std::erase_if(links, [&](const NodePair& link) { return nodes.contains(link.first) || nodes.contains(link.second); });
  for (const NodePair& link : links) ++counts[link.first], ++counts[link.second];
  for (const auto& [one, other] : links) {
    if (!nodes.contains(one) && !nodes.contains(other)) nodes.insert(counts[one] >= counts[other] ? one : other);
  }
}

}  // namespace

std::vector<std::string_view> nodes_named(const Report& report, std::string_view hostlist) {
  std::vector<std::string> names;
  try {
    names = expand_hostlist(hostlist);
  } catch (const UsageError&) {
    return {};  // an edited report
  }
  std::sort(names.begin(), names.end());
  std::vector<std::string_view> nodes;
  for (const ReportNode& node : report.nodes) {
    if (std::binary_search(names.begin(), names.end(), node.name)) nodes.emplace_back(node.name);
  }
  return nodes;
}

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
  std::set<std::string_view> nodes;
  std::set<std::string_view> switches;
  std::vector<NodePair> links;
  const std::set<NicName> good = good_nics(report);
  for (const Finding& finding : report.assessment.findings) {
    if (finding.kind == "rail" || finding.kind == "fabric") return "";
    if (finding.switch_name && finding.kind == "switch") switches.insert(*finding.switch_name);
    if (finding.kind == "path") {
      const std::vector<std::string_view> crossing = nodes_named(report, finding.nodes.value_or(""));
      if (crossing.size() == report.nodes.size()) return "";
      nodes.insert(crossing.begin(), crossing.end());
    }
    if (!finding.node) continue;
    const PortName* peer = finding.peer && finding.kind == "link" ? &*finding.peer : nullptr;
    if (peer != nullptr && finding.device &&
        good.contains({*finding.node, *finding.device, finding.port.value_or(1)}) &&
        good.contains({peer->node, peer->device, peer->port})) {
      links.emplace_back(*finding.node, peer->node);
      continue;
    }
    nodes.insert(*finding.node);
    if (peer != nullptr) nodes.insert(peer->node);
  }
  for (const std::string_view name : switches) {
    std::vector<std::string_view> below;
    const auto is_above = [&](const std::vector<std::string>& above) {
      return std::count(above.begin(), above.end(), name) > 0;
    };
    for (std::uint32_t node = 0; node < report.nodes.size(); ++node) {
      const std::vector<NicRef> nics = nics_of(report, node);
      const auto hangs_from_it = [&](NicRef nic) { return is_above(switches_above(report, nic)); };
      if (is_above(report.nodes[node].switches) || std::any_of(nics.begin(), nics.end(), hangs_from_it))
        below.push_back(report.nodes[node].name);
    }
    // No choice of nodes avoids a switch that joins all the others.
    if (below.size() == report.nodes.size()) return "";
    nodes.insert(below.begin(), below.end());
  }
  cover_links(std::move(links), nodes);
  return fold_hostlist({nodes.begin(), nodes.end()});
}

std::string exclude_option(const Report& report) {
  const std::string list = exclude_list(report);
  if (list.empty()) return "";
  std::string bare = list;
  std::erase_if(bare, [](char c) { return c == '[' || c == ']'; });
  return "--exclude=" + (shell_quote(bare) == bare ? list : shell_quote(list));
}

}  // namespace rdma_probe::report
