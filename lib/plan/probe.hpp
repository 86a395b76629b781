#pragma once

#include <functional>
#include <set>
#include <vector>

#include "judge/diagnosis.hpp"
#include "plan/pattern.hpp"
#include "plan/workload.hpp"

namespace rdma_probe::plan {

// One outcome per measurement, in order, each on fresh queue pairs. Once an agent is lost or the run is interrupted,
// the measurements concerned fail at once with that kind.
using RunRound = std::function<std::vector<Outcome>(const Round&)>;

// One run's evidence, and what the judge makes of it. It knows nothing of sockets or verbs.
struct Probe {
  // Judges what the evidence holds already. Throws UsageError for a malformed device name.
  explicit Probe(Evidence given);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // Measures until the judge has no more questions. Whatever cannot be tested is a verdict with reasons; it throws
  // UsageError only for settings that cannot apply.
  void run(const RunRound& run_round);

  Evidence evidence;
  const Pattern pattern;
  const Fabric fabric;
  Workload workload;
  judge::Flows flows;
  judge::Diagnosis diagnosis;
};

}  // namespace rdma_probe::plan
