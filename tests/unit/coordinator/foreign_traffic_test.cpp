#include "coordinator/foreign_traffic.hpp"

#include "support/catch.hpp"

using namespace rdma_probe;

namespace {

constexpr std::uint64_t messages = 10'000'000;

// In one second, each end's port passes `wire_bytes` for each of the client's messages, and `other_gbps` as well.
std::optional<double> foreign_gbps(Test test, std::uint64_t size_bytes, bool both_ways, std::uint64_t wire_bytes,
                                   double other_gbps) {
  Nic nic;
  nic.rate_gbps = 100;
  nic.mtu_bytes = 4096;
  Measurement measurement;
  measurement.test = test;
  measurement.size_bytes = size_bytes;
  Outcome outcome;
  outcome.client.traffic = {.watched_s = 1,
                            .own_payload_bytes = messages * size_bytes,
                            .port_bytes = messages * wire_bytes + static_cast<std::uint64_t>(other_gbps * 1e9 / 8)};
  outcome.server.traffic = outcome.client.traffic;
  if (!both_ways) outcome.server.traffic.own_payload_bytes = 0;
  coordinator::note_foreign_traffic(measurement, nic, nic, outcome);
  return outcome.client.foreign_gbps;
}

}  // namespace

TEST_CASE("the answers to the other end's messages are our own traffic") {
  // Ethernet frames of RoCE v2 over IPv6: the packet with the data, then the one that travels the other way.
  CHECK_FALSE(foreign_gbps(Test::write_bw, 8, true, 102 + 82, 0));
  CHECK_FALSE(foreign_gbps(Test::send_bw, 8, true, 86 + 82, 0));
  CHECK_FALSE(foreign_gbps(Test::read_bw, 8, true, 90 + 94, 0));
  CHECK_FALSE(foreign_gbps(Test::atomic_bw, 8, true, 106 + 90, 0));
}

TEST_CASE("other traffic shows beside a test in one direction or in both") {
  CHECK(foreign_gbps(Test::write_bw, 8, false, 102, 5) > 4);
  CHECK(foreign_gbps(Test::write_bw, 8, true, 102 + 82, 10) > 8);
}

TEST_CASE("in a sweep, what one port carried beyond the other is other traffic") {
  Outcome outcome;
  outcome.client.traffic = {.watched_s = 1, .port_bytes = 1'000'000};
  outcome.server.traffic = {.watched_s = 1, .port_bytes = 2'500'000};
  coordinator::note_foreign_traffic({.purpose = Purpose::path}, {}, {}, outcome);
  CHECK_FALSE(outcome.client.foreign_gbps);
  CHECK(outcome.server.foreign_gbps > 0.009);
}

TEST_CASE("the few packets of a refused connection are no other traffic, however short its time") {
  Outcome outcome;
  outcome.flows.labels.resize(16);
  outcome.client.traffic = {.watched_s = 0.0002, .port_bytes = std::uint64_t{16} * 74 + 120};
  outcome.server.traffic = {.watched_s = 0.0002, .port_bytes = 100'000};
  coordinator::note_foreign_traffic({.purpose = Purpose::reach}, {}, {}, outcome);
  CHECK_FALSE(outcome.client.foreign_gbps);
  CHECK(outcome.server.foreign_gbps > 3.9);
}
