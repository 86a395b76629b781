#pragma once

#include "plan/probe.hpp"

namespace rdma_probe::report {

// One of the judge's conclusions, in words.
Finding describe_conclusion(const plan::Probe& probe, const judge::Conclusion& conclusion);
// Its `reason`, for the causes that follow from the inventories alone.
std::string inventory_reason(const fabric::Fabric& fabric, const judge::Conclusion& conclusion);
// Its `reason`, for the causes that follow from results.
std::string result_reason(const plan::Probe& probe, const judge::Conclusion& conclusion);
// Its `reason`, for the causes that follow from the timeline and from counts of such events.
bool follows_from_events(const judge::Conclusion& conclusion);
std::string event_reason(const plan::Probe& probe, const judge::Conclusion& conclusion);
// The code of a poor result: "slow", "lossy", "unreachable".
std::string_view symptom_code(const judge::Shortfall& shortfall);
// What a reader should know that is neither a fault nor a doubt.
std::vector<std::string> run_notes(const plan::Probe& probe);
// "n[01-04]", for the nodes of these NICs.
std::string nodes_of(const fabric::Fabric& fabric, const std::vector<fabric::PortId>& ports);

std::string path_reason(const fabric::Fabric& fabric, const judge::Conclusion& conclusion);

}  // namespace rdma_probe::report
