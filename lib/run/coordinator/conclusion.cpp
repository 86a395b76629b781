#include "coordinator/conclusion.hpp"

#include <utility>
#include "report/clock.hpp"
#include "report/reasons/reasons.hpp"
#include "report/standing.hpp"

namespace rdma_probe::coordinator {
namespace {

void record_findings(plan::Probe& probe) {
  RunRecord& run = probe.evidence;
  probe.record_diagnosis();
  run.findings = report::describe_conclusions(probe.fabric, probe.diagnosis.conclusions, true);
  run.warnings = report::describe_conclusions(probe.fabric, probe.diagnosis.conclusions, false);
  report::blame_nics(run);
  if (report::mark_nodes_to_avoid(run) && !run.interrupted) return;
  for (Inventory& node : run.nodes) node.standing = std::max(node.standing, std::optional(NicStatus::unknown));
}

}  // namespace

RunRecord conclude(plan::Probe& probe) {
  record_findings(probe);
  for (std::string& note : report::run_notes(probe.fabric, probe.extent()))
    probe.evidence.notes.push_back(std::move(note));
  RunRecord run = probe.take_record();
  report::summarize_nics(run);
  report::add_counter_evidence(run);
  report::add_clock_times(run);
  return run;
}

RunRecord judge_again(RunRecord saved) {
  std::vector<Trial> results = std::exchange(saved.trials, plan::trials_with_checks(saved));
  plan::Probe probe(std::move(saved));
  record_findings(probe);
  probe.evidence.trials = std::move(results);
  report::summarize_nics(probe.evidence);
  report::add_counter_evidence(probe.evidence);
  return std::move(probe.evidence);
}

}  // namespace rdma_probe::coordinator
