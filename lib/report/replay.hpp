#pragma once

#include "plan/probe.hpp"
#include "report/report.hpp"

namespace rdma_probe::report {

// Whether the report holds every input of the judge. One of release 1.0.0 does not.
bool has_all_evidence(const Report& report);
// What the judge went by, from the results and never from the findings. Where the report lacks the inventories and
// the reach checks, they are pieced together from its devices and results, and `settings` stands in for its own.
Evidence evidence_of(const Report& report, const PlanSettings& settings);
// Puts the verdict, findings and NIC statuses of `probe`, which was made from that evidence, in place of the report's.
void take_verdict(Report& report, const plan::Probe& probe);

}  // namespace rdma_probe::report
