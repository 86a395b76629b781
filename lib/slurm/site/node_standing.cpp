#include "site/node_standing.hpp"

#include "base/hostlist.hpp"
#include "report/blame.hpp"
#include "report/replay.hpp"

namespace rdma_probe::site {

std::map<std::string, NicStatus> node_standings(const report::Report& report) {
  std::map<std::string, NicStatus> standings;
  const std::vector<std::string> excluded = expand_hostlist(report::exclude_list(report));
  const Verdict verdict = report.assessment.verdict;
  const bool proves_no_node = report.run.interrupted || (verdict == Verdict::faulty && excluded.empty());
  for (const report::ReportNode& node : report.nodes)
    standings[node.name] = proves_no_node ? NicStatus::unknown : NicStatus::good;
  if (verdict != Verdict::healthy && !proves_no_node) {
    // Only the judge knows which NICs a job would use, and which warnings leave a node unproved.
    const plan::Probe probe(report::evidence_of(report, {}));
    const fabric::Fabric& fabric = probe.fabric;
    for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
      const std::vector<fabric::PortId>& ports = fabric.ports_of[node];
      const auto is_good = [&](fabric::PortId port) { return probe.diagnosis.statuses[port] == NicStatus::good; };
      const auto is_fine = [&](fabric::PortId port) { return is_good(port) || !fabric.needed(port); };
      if (std::none_of(ports.begin(), ports.end(), is_good) || !std::all_of(ports.begin(), ports.end(), is_fine))
        standings[fabric.nodes[node].name] = NicStatus::unknown;
    }
    for (const judge::Conclusion& each : probe.diagnosis.conclusions) {
      if (each.severity != judge::Severity::untested ||
          (each.part != judge::Part::node && each.part != judge::Part::nic))
        continue;
      standings[fabric.nodes[each.port != fabric::no_port ? fabric.node_of(each.port) : each.node].name] =
          NicStatus::unknown;
    }
  }
  for (const std::string& node : excluded) standings[node] = NicStatus::bad;
  return standings;
}

}  // namespace rdma_probe::site
