#include "report/standing.hpp"

#include <set>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::report {
namespace {

using NodePair = std::pair<std::uint32_t, std::uint32_t>;

// A bad link between good NICs is avoided by either of its nodes. Those with the most such links are taken first.
void cover_links(std::vector<NodePair> links, std::set<std::uint32_t>& nodes) {
  std::map<std::uint32_t, std::size_t> counts;
  std::erase_if(links, [&](const NodePair& link) { return nodes.contains(link.first) || nodes.contains(link.second); });
  for (const NodePair& link : links) ++counts[link.first], ++counts[link.second];
  for (const auto& [one, other] : links) {
    if (!nodes.contains(one) && !nodes.contains(other)) nodes.insert(counts[one] >= counts[other] ? one : other);
  }
}

std::vector<std::uint32_t> nodes_under(const RunRecord& report, const std::string& switch_name) {
  const auto has_it = [&](const auto& above) { return std::count(above.begin(), above.end(), switch_name) > 0; };
  const auto hangs_from_it = [&](NicRef nic) { return has_it(report.switches_above(nic)); };
  std::vector<std::uint32_t> below;
  for (std::uint32_t node = 0; node < report.nodes.size(); ++node) {
    const std::vector<NicRef> nics = report.nics_of(node);
    if (has_it(report.nodes[node].switches) || std::any_of(nics.begin(), nics.end(), hangs_from_it))
      below.push_back(node);
  }
  return below;
}

bool has_a_good_nic_elsewhere(const RunRecord& report, const std::vector<std::uint32_t>& nodes) {
  const std::set<std::uint32_t> left_out(nodes.begin(), nodes.end());
  for (const NicRef nic : report.nics()) {
    if (!left_out.contains(nic.node) && report.summary(nic).status.value_or(NicStatus::good) == NicStatus::good)
      return true;
  }
  return false;
}

}  // namespace

std::vector<std::uint32_t> nodes_crossing(const NamedNics& named, const Finding& finding) try {
  std::vector<std::uint32_t> nodes;
  for (const std::string& name : expand_hostlist(finding.nodes.value_or(""))) {
    if (const auto node = named.node(name)) nodes.push_back(*node);
  }
  return nodes;
} catch (const UsageError&) {
  return {};  // an edited report
}

std::vector<NicRef> nics_named_by(const NamedNics& named, const Finding& finding) {
  std::vector<NicRef> nics =
      finding.node ? named.all(*finding.node, finding.device, finding.port) : std::vector<NicRef>();
  const auto peer = finding.peer && finding.kind == FindingKind::link ? named.find(*finding.peer) : std::nullopt;
  if (peer && std::count(nics.begin(), nics.end(), *peer) == 0) nics.push_back(*peer);
  return nics;
}

void blame_nics(RunRecord& report) {
  const NamedNics named(report);
  for (const NicRef nic : report.nics()) report.summary(nic).blame = Blame::none;
  const auto mark = [&](const Finding& finding, Blame blame) {
    for (const NicRef nic : nics_named_by(named, finding))
      report.summary(nic).blame = std::max(report.summary(nic).blame, blame);
  };
  for (const Finding& warning : report.warnings) mark(warning, Blame::doubt);
  for (const Finding& finding : report.findings)
    mark(finding, finding.kind == FindingKind::link ? Blame::link : finding.device ? Blame::nic : Blame::node);
}

bool mark_nodes_to_avoid(RunRecord& report) {
  const NamedNics named(report);
  const auto is_good = [&](const PortName& name) {
    const std::optional<NicRef> nic = named.find(name);
    return nic && report.summary(*nic).status == NicStatus::good;
  };
  std::set<std::uint32_t> nodes;
  std::vector<NodePair> links;
  for (const Finding& finding : report.findings) {
    if (finding.kind == FindingKind::rail || finding.kind == FindingKind::fabric) return false;
    const bool of_switch = finding.kind == FindingKind::network_switch && finding.switch_name;
    if (finding.kind == FindingKind::network_switch || finding.kind == FindingKind::path) {
      const std::vector behind = of_switch ? nodes_under(report, *finding.switch_name) : nodes_crossing(named, finding);
      // No choice of nodes avoids what joins all that work.
      if (behind.empty() || !has_a_good_nic_elsewhere(report, behind)) return false;
      nodes.insert(behind.begin(), behind.end());
    }
    const std::optional<std::uint32_t> node = finding.node ? named.node(*finding.node) : std::nullopt;
    const auto peer = finding.peer && finding.kind == FindingKind::link ? named.node(finding.peer->node) : std::nullopt;
    if (node && peer && is_good({*finding.node, finding.device.value_or(""), finding.port.value_or(1)}) &&
        is_good(*finding.peer)) {
      links.emplace_back(*node, *peer);
      continue;
    }
    if (node) nodes.insert(*node);
    if (peer) nodes.insert(*peer);
  }
  cover_links(std::move(links), nodes);
  for (const std::uint32_t node : nodes) report.nodes[node].standing = NicStatus::bad;
  return !nodes.empty() || report.findings.empty();
}

std::string exclude_list(const RunRecord& report) { return fold_hostlist(report.nodes_standing(NicStatus::bad)); }

std::string exclude_option(const RunRecord& report) {
  const std::string list = exclude_list(report);
  if (list.empty()) return "";
  std::string bare = list;
  std::erase_if(bare, [](char c) { return c == '[' || c == ']'; });
  return "--exclude=" + (shell_quote(bare) == bare ? list : shell_quote(list));
}

}  // namespace rdma_probe::report
