#include "scoring.hpp"

#include <fmt/format.h>

#include <ctime>

#include "judge/judge.hpp"
#include "report/reasons/reasons.hpp"

namespace rdma_probe::plan {

Score run_and_score(SimulatedFabric& fabric, const std::set<NicRef>& bad) {
  RunRecord evidence{fabric.nodes, {}, fabric.policy};
  const std::clock_t start = std::clock();
  const double simulated_before_s = fabric.own_cpu_s;
  Probe probe(std::move(evidence));
  fabric.run(probe);
  Score score{.verdict = judge::give_verdict(probe.fabric, probe.diagnosis),
              .rounds = probe.evidence.rounds,
              .measurements = probe.evidence.trials.size()};
  score.cpu_s = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC - (fabric.own_cpu_s - simulated_before_s);
  for (const Conclusion& each : probe.diagnosis.conclusions) {
    // A bad NIC that the job would not use is named in a warning.
    const bool lesser = each.cause == Cause::shortfall && !probe.fabric.needed(each.port);
    if (each.severity != Severity::fault && !lesser) continue;
    const std::vector<PortId> ports = each.members.empty() ? std::vector{each.port} : each.members;
    const bool of_nics = each.part == Part::nic || each.part == Part::node || each.part == Part::leaf;
    const auto is_bad = [&](PortId port) { return bad.contains(probe.fabric.ports[port].ref); };
    if (of_nics && std::all_of(ports.begin(), ports.end(), is_bad)) {
      score.named += ports.size();
    } else if (++score.falsely_accused <= 3) {
      const Finding finding = report::describe_conclusion(probe.fabric, each);
      fmt::print(stderr, "  wrong: {}: {}\n", summaries({finding})[0], finding.reason);
    }
  }
  return score;
}

}  // namespace rdma_probe::plan
