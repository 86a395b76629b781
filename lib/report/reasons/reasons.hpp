#pragma once

#include "fabric/fabric.hpp"

// Puts what the judge has concluded in words. What a part is compared with is "similar", and a "peer" is the other end
// of a measurement.
namespace rdma_probe::report {

// The faults, or else the warnings. The gravest come first, because a screen shows only the first few.
std::vector<Finding> describe_conclusions(const fabric::Fabric& fabric, const std::vector<Conclusion>& all,
                                          bool faults);
Finding describe_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion);
Finding describe_nccl_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion);
// Gives each finding on a NIC or link the counters that moved there, as the report's own list of counters has them.
void add_counter_evidence(RunRecord& run);
// What a reader should know that is neither a fault nor a doubt.
std::vector<std::string> run_notes(const fabric::Fabric& fabric, const Extent& extent);

// A finding's text, in short sentences that each have their full stop.
struct Words {
  std::string problem;               // one sentence on what is wrong
  std::vector<std::string> grounds;  // what shows it; an empty one is left out
  std::string next_step;

  void enter_in(Finding& finding) const;
};

// An agent's message reads "what happened; more on that; what to try".
struct Message {
  explicit Message(std::string_view text);

  std::string facts;  // sentences, but for the first letter: it may be a name's
  std::optional<std::string> advice;

  std::string as_ground() const { return facts.empty() ? "" : "The error: " + facts; }
};

// By what the conclusion follows from.
Words inventory_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Words result_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Words event_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Words path_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Words no_gpudirect_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Words other_partition_words(const fabric::Fabric& fabric, const Conclusion& conclusion);
Finding describe_difference(const fabric::Fabric& fabric, const Difference& difference);

// A clause with a capital and a full stop. It must not begin with a name.
std::string sentence(std::string_view clause);
// "2 retests confirmed it.", or nothing without any.
std::string retests_sentence(std::uint32_t failed_retests);
// "n[01-04]", for these nodes, or for the nodes of these NICs.
std::string host_list_of(const fabric::Fabric& fabric, const std::vector<std::uint32_t>& nodes);
std::string nodes_of(const fabric::Fabric& fabric, const std::vector<PortId>& ports);

}  // namespace rdma_probe::report
