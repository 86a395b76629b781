#include <cctype>
#include <map>
#include <set>

#include "base/text.hpp"
#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

// One cause reads differently on each node and NIC, but only in names and numbers.
std::string cause_of(const std::string& reason, const std::string& node, const std::string& device) {
  std::vector<std::string> words = split(reason, " ,:;()'");
  std::erase_if(words, [&](const std::string& word) { return word == node || word == device; });
  std::string cause = join(words, " ");
  std::erase_if(cause, [](unsigned char c) { return std::isdigit(c) != 0; });
  return cause;
}

}  // namespace

// No good result makes up for changed data, so nothing is cleared or retested. A NIC is named if that is any likelier
// than its peers.
void explain_corruption(Draft& draft) {
  const auto link_of = [&](std::uint32_t trial) {
    return draft.fabric.link_of(draft.evidence.trials[trial].measurement);
  };
  Search search = draft.search();
  std::set<std::uint64_t> links;
  for (const std::uint32_t trial : draft.flows.mishaps()) {
    const Link link = link_of(trial);
    if (!draft.evidence.trials[trial].outcome.failed_as(FailureKind::corrupt) || !links.insert(link.key()).second)
      continue;
    search.add_poor({.source = trial, .surprise = surprise_of(0)});
    for (const PortId port : {link.client, link.server}) search.crosses({0, port}, {});
  }
  for (const Suspect& suspect : search.explain()) {
    const bool of_nic = suspect.margin > 1;
    for (const std::uint32_t trial : of_nic ? std::vector{suspect.example} : suspect.sources) {
      const PortId port = of_nic ? suspect.part.index : link_of(trial).client;
      draft.name({Severity::fault,
                  of_nic ? Part::nic : Part::link,
                  Cause::corrupt,
                  port,
                  link_of(trial).other(port),
                  {},
                  Shortfall{trial}});
    }
  }
}

void review_mishaps(Draft& draft) {
  std::map<std::string, Conclusion> by_cause;
  for (const std::uint32_t index : draft.flows.mishaps()) {
    const Trial& trial = draft.evidence.trials[index];
    const Failure failure = trial.outcome.failure.value_or(Failure{});
    if (failure.kind == FailureKind::corrupt || failure.kind == FailureKind::interrupted) continue;
    const PortId port =
        draft.fabric.id_of(failure.side == Side::server ? trial.measurement.server : trial.measurement.client);
    const std::string& node = draft.fabric.nodes[draft.fabric.node_of(port)].name;
    const bool lost = failure.kind == FailureKind::agent_lost && failure.side;
    Conclusion& warning =
        by_cause[lost ? "\n" + node : cause_of(failure.reason, node, draft.fabric.ports[port].nic().name)];
    if (warning.members.empty()) {
      warning = {Severity::warning, Part::node, Cause::not_run, port, no_port, {}, Shortfall{index}};
    }
    if (draft.fabric.node_of(port) != draft.fabric.node_of(warning.port)) warning.part = Part::fabric;
    if (lost || draft.fabric.needed(port)) warning.severity = Severity::untested;
    warning.members.push_back(port);
  }
  for (auto& entry : by_cause) draft.add(std::move(entry.second));
  if (draft.evidence.interrupted) draft.add({Severity::untested, Part::fabric, Cause::interrupted});
}

}  // namespace rdma_probe::judge
