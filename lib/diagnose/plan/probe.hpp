#pragma once

#include <functional>
#include <set>
#include <vector>

#include "judge/diagnosis.hpp"
#include "plan/soak_plan.hpp"

namespace rdma_probe::plan {

// One run's evidence, and what the judge makes of it. It knows nothing of sockets or verbs.
struct Probe {
  // Judges what the evidence holds already. Throws UsageError for a malformed device name.
  explicit Probe(RunRecord given);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // Measures until the judge has no more questions. Whatever cannot be tested is a verdict with reasons; it throws
  // UsageError only for settings that cannot apply.
  void run(Stream& stream, const RunSoak& run_soak = {});
  // After the timeline has changed.
  void judge_again();
  // Enters the verdict, and the standing of each NIC and node, in the evidence.
  void record_diagnosis();
  Extent extent() const;
  // The record of a run that has ended. Nothing of the probe can be used afterwards.
  RunRecord take_record();

  RunRecord evidence;
  const Pattern pattern;
  const Fabric fabric;
  Workload workload;
  judge::Flows flows;
  judge::Diagnosis diagnosis;
};

// Undoes the separation that take_record() made, so that a saved run can be judged again.
std::vector<Trial> trials_with_checks(const RunRecord& run);

}  // namespace rdma_probe::plan
