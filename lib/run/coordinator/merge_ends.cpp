#include "coordinator/merge_ends.hpp"

#include <algorithm>

namespace rdma_probe::coordinator {
namespace {

// When one end fails the other usually does too, as a consequence. The cause weighs more.
int weight_of(const Boxed<Failure>& failure) {
  if (!failure) return 0;
  switch (failure->kind) {
    case FailureKind::interrupted:
      return 1;
    case FailureKind::unreachable:
    case FailureKind::broken:
      return 2;
    case FailureKind::corrupt:
      return 4;
    default:
      return 3;
  }
}

void merge_flows(std::vector<FlowResult>& ours, std::vector<FlowResult> theirs) {
  for (std::size_t flow = 0; flow < std::min(ours.size(), theirs.size()); ++flow) {
    ours[flow].hops_back = std::move(theirs[flow].hops);
    for (std::size_t turn = 0; turn < std::min(ours[flow].bursts.size(), theirs[flow].bursts.size()); ++turn) {
      ours[flow].bursts[turn].resent_packets += theirs[flow].bursts[turn].resent_packets;
      ours[flow].bursts[turn].forth_gbps = theirs[flow].bursts[turn].forth_gbps;
    }
  }
}

}  // namespace

Outcome merge_ends(Outcome client, Outcome server, Figures figures) {
  Outcome merged = std::move(client);
  merged.server = std::move(server.server);
  merge_flows(merged.flow_results, std::move(server.flow_results));
  for (std::string& note : server.notes) {
    if (std::count(merged.notes.begin(), merged.notes.end(), note) == 0) merged.notes.push_back(std::move(note));
  }
  // A server ends by seeing the client go, which is no failure once every figure is in.
  const bool figures_in = !merged.failure && (figures == Figures::clients || server.bandwidth_gbps);
  const bool server_counts = !figures_in || server.failed_as(FailureKind::corrupt);
  if (server_counts && weight_of(server.failure) > weight_of(merged.failure)) merged.failure = server.failure;
  if (merged.failure) {
    return {.failure = std::move(merged.failure),
            .mtu_bytes = merged.mtu_bytes,
            .at_s = merged.at_s,
            .notes = std::move(merged.notes),
            .client = std::move(merged.client),
            .server = std::move(merged.server),
            .flows = std::move(merged.flows)};
  }
  if (figures == Figures::summed && merged.bandwidth_gbps && server.bandwidth_gbps) {
    merged.uncertainty_percent = std::max(merged.uncertainty_percent, server.uncertainty_percent);
    *merged.bandwidth_gbps += *server.bandwidth_gbps;
    merged.message_rate_mpps = merged.message_rate_mpps.value_or(0) + server.message_rate_mpps.value_or(0);
    merged.messages += server.messages;
    if (server.steady == false) merged.steady = false;
  }
  return merged;
}

void split_duplex(Outcome& merged, Outcome& servers) {
  servers.client = merged.server;
  servers.server = merged.client;
  servers.flows = merged.flows;
  servers.failure.reset();
  servers.server.counters.clear();
  merged.server.counters.clear();
}

Outcome seen_from_other_end(Outcome outcome) {
  std::swap(outcome.client, outcome.server);
  outcome.client.counters.clear();
  outcome.server.counters.clear();
  if (outcome.failure && outcome.failure->side) outcome.failure->side = other_side(*outcome.failure->side);
  return outcome;
}

bool may_have_been_held_back(const Outcome& outcome, const Policy& policy) {
  const std::optional<double> foreign_gbps = std::max(outcome.client.foreign_gbps, outcome.server.foreign_gbps);
  return foreign_gbps > policy.busy_share * outcome.bandwidth_gbps.value_or(0);
}

}  // namespace rdma_probe::coordinator
