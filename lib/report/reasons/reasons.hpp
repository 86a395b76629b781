#pragma once

#include "fabric/fabric.hpp"

// Puts what the judge has concluded in words.
namespace rdma_probe::report {

// The faults, or else the warnings. The gravest come first, because a screen shows only the first few.
std::vector<Finding> describe_conclusions(const fabric::Fabric& fabric, const std::vector<Conclusion>& all,
                                          bool faults);
Finding describe_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion);
Finding describe_nccl_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion);
// What a reader should know that is neither a fault nor a doubt.
std::vector<std::string> run_notes(const fabric::Fabric& fabric, const Extent& extent);

// A finding's `reason`, by what the conclusion follows from.
std::string inventory_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
std::string result_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
std::string event_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
std::string path_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
std::string no_gpudirect_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
std::string other_partition_reason(const fabric::Fabric& fabric, const Conclusion& conclusion);
Finding describe_difference(const fabric::Fabric& fabric, const Difference& difference);
// "n[01-04]", for the nodes of these NICs.
std::string nodes_of(const fabric::Fabric& fabric, const std::vector<PortId>& ports);

}  // namespace rdma_probe::report
