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

// The one exception to the model: no good result makes up for changed data, so nothing is cleared or retested.
// A NIC is named if it happened with more than one of its peers.
void name_corrupt_parts(Draft& draft, const std::vector<std::uint32_t>& trials) {
  const auto link_of = [&](std::uint32_t trial) {
    return draft.fabric.link_of(draft.evidence.trials[trial].measurement);
  };
  std::map<PortId, std::set<PortId>> peers;
  for (const std::uint32_t trial : trials) {
    const Link link = link_of(trial);
    for (const PortId port : {link.server, link.client}) peers[port].insert(link.other(port));
  }
  std::set<std::uint64_t> named;
  for (const std::uint32_t trial : trials) {
    const Link link = link_of(trial);
    const bool server_repeats = peers[link.server].size() > 1;
    const bool one_nic = server_repeats != (peers[link.client].size() > 1) || link.server == link.client;
    const PortId port = one_nic && server_repeats ? link.server : link.client;
    if (!named.insert(one_nic ? Link{port, port}.key() : link.key()).second) continue;
    draft.add({Severity::fault, one_nic ? Part::nic : Part::link, Cause::corrupt, port, link.other(port)}).shortfall =
        Shortfall{trial};
    draft.diagnosis.statuses[port] = one_nic ? NicStatus::bad : NicStatus::unknown;
    if (!one_nic) draft.diagnosis.statuses[link.server] = NicStatus::unknown;
  }
}

}  // namespace

void review_mishaps(Draft& draft) {
  std::vector<std::uint32_t> corrupt;
  std::map<std::string, Conclusion> by_cause;
  for (const std::uint32_t index : draft.flows.mishaps()) {
    const Trial& trial = draft.evidence.trials[index];
    const Failure failure = trial.outcome.failure.value_or(Failure{});
    if (failure.kind == FailureKind::corrupt) corrupt.push_back(index);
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
  name_corrupt_parts(draft, corrupt);
}

}  // namespace rdma_probe::judge
