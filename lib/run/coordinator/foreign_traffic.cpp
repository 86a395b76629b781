#include "coordinator/foreign_traffic.hpp"

#include <algorithm>
#include <cmath>

#include "node/counters.hpp"

namespace rdma_probe::coordinator {
namespace {

// More than any of the transports puts on a packet.
constexpr double header_bytes = 100;
// Of the packets, that one end may count and the other not, because they were lost on the way.
constexpr double most_lost_share = 0.25;
// To find the peer, and to open and close each flow.
constexpr double discovery_packets = 20;
constexpr double packets_per_flow = 4;

double count_of(const EndFacts& end, const char* name) {
  const auto found = end.counters.find(name);
  return found == end.counters.end() ? 0 : static_cast<double>(found->second);
}

// By the RDMA device's own counters. Soft-RoCE counts only packets.
double rdma_bytes(const EndFacts& end, double packet_bytes) {
  const auto bytes = std::max(node::bytes_sent(end.counters), node::bytes_received(end.counters));
  if (bytes) return static_cast<double>(*bytes);
  return std::max(count_of(end, "sent_pkts"), count_of(end, "rcvd_pkts")) * packet_bytes;
}

// The most that the measurement can have put through a port in either direction.
double own_bytes(const Measurement& measurement, const Outcome& outcome, int mtu_bytes) {
  // A sweep does not count its own bytes, but it loads both ports alike.
  if (measurement.purpose == Purpose::path)
    return static_cast<double>(std::min(outcome.client.traffic.port_bytes, outcome.server.traffic.port_bytes)) *
           (1 + most_lost_share);
  const double size_bytes = measurement.purpose == Purpose::reach ? 1 : static_cast<double>(measurement.size_bytes);
  const double payload_bytes = size_bytes / std::ceil(size_bytes / mtu_bytes);
  // Each message of a latency test is acknowledged by itself.
  const double packet_bytes = payload_bytes + header_bytes * (is_latency(measurement.test) ? 2 : 1);
  const auto [less_moved, more_moved] =
      std::minmax(outcome.client.traffic.own_payload_bytes, outcome.server.traffic.own_payload_bytes);
  // In a bandwidth test in both directions, each one also carries a packet for every message of the other: its
  // acknowledgement, or the request of a read.
  const double answers = is_latency(measurement.test) ? 0 : static_cast<double>(less_moved) / size_bytes;
  const double sent_once = static_cast<double>(more_moved) / payload_bytes * packet_bytes + answers * header_bytes;
  if (measurement.transport == Transport::tcp) {
    return sent_once + std::max(count_of(outcome.client, "retrans_pkts"), count_of(outcome.server, "retrans_pkts")) *
                           (mtu_bytes + header_bytes);
  }
  // RDMA devices do not count what they resend. But both ends see that, while other traffic is seldom equal at both.
  const auto [less, more] =
      std::minmax({rdma_bytes(outcome.client, packet_bytes), rdma_bytes(outcome.server, packet_bytes)});
  if (outcome.failure) return std::max(sent_once, more);
  const bool resent = node::loss_events(outcome.client.counters) + node::loss_events(outcome.server.counters) > 0;
  return resent ? std::max(sent_once, std::min(more, less * (1 + most_lost_share))) : sent_once;
}

}  // namespace

void note_foreign_traffic(const Measurement& measurement, const Nic& server, const Nic& client, Outcome& outcome) {
  const int mtu_bytes = outcome.mtu_bytes.value_or(std::min(server.mtu_bytes, client.mtu_bytes).value_or(1500));
  const double own = own_bytes(measurement, outcome, std::max(mtu_bytes, 1));
  // A refused connection ends so soon that these few packets would seem a high rate.
  const double setup_bytes =
      header_bytes * (discovery_packets + packets_per_flow * static_cast<double>(outcome.flows.labels.size()));
  for (const auto& [end, nic] : {std::pair{&outcome.server, &server}, {&outcome.client, &client}}) {
    const double other_bytes = static_cast<double>(end->traffic.port_bytes) - own;
    if (end->traffic.watched_s <= 0 || other_bytes <= setup_bytes) continue;
    const double gbps = other_bytes * 8 / end->traffic.watched_s / 1e9;
    // Every port carries a little: neighbour discovery, monitoring, the probe's own control messages.
    if (gbps >= std::max(0.001, 0.02 * nic->rate_gbps.value_or(0))) end->foreign_gbps = gbps;
  }
}

}  // namespace rdma_probe::coordinator
