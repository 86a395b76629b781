#pragma once

#include <cstdint>
#include <string>

#include "model/flow.hpp"

namespace rdma_probe {
inline namespace model {

enum class Test : std::uint8_t { write_bw, write_lat, read_bw, read_lat, send_bw, send_lat, atomic_bw, atomic_lat };
RDMA_PROBE_ENUM_NAMES(Test, "write_bw", "write_lat", "read_bw", "read_lat", "send_bw", "send_lat", "atomic_bw",
                      "atomic_lat")

enum class Verb : std::uint8_t { write, read, send, atomic };
RDMA_PROBE_ENUM_NAMES(Verb, "write", "read", "send", "atomic")

enum class Transport : std::uint8_t { rc, srd, tcp };
RDMA_PROBE_ENUM_NAMES(Transport, "rc", "srd", "tcp")

enum class Purpose : std::uint8_t {
  reach,          // one small exchange that shows whether the two NICs can talk; it gives no figure
  measure,        // what the user asked for
  host_baseline,  // host memory in a run on GPU memory, to compare the two paths
  reverse,        // the direction that `pair` does not load
  baseline,       // looks for better results than the others gave; it never counts against a NIC
  gpu_path,       // in a default run, between the GPU nearest to the client's NIC and the server's host memory
  path,           // a sweep, which compares the flows between two NICs; it gives no figure
  control,        // a cell of a matrix, alone, to show whether the cells that ran together disturbed each other
};
RDMA_PROBE_ENUM_NAMES(Purpose, "reach", "measure", "host-baseline", "reverse", "baseline", "gpu-path", "path",
                      "control")

// What carries a measurement out, which decides what it needs of its ends and what may run beside it.
enum class Engine : std::uint8_t { reach, sweep, latency, bandwidth };

struct TestTraits {
  Test test;
  Verb verb;
  bool latency;
  std::uint64_t default_size_bytes;  // perftest's
};
inline constexpr auto test_traits = std::to_array<TestTraits>({{Test::write_bw, Verb::write, false, 65536},
                                                               {Test::write_lat, Verb::write, true, 2},
                                                               {Test::read_bw, Verb::read, false, 65536},
                                                               {Test::read_lat, Verb::read, true, 2},
                                                               {Test::send_bw, Verb::send, false, 65536},
                                                               {Test::send_lat, Verb::send, true, 2},
                                                               {Test::atomic_bw, Verb::atomic, false, 8},
                                                               {Test::atomic_lat, Verb::atomic, true, 8}});
static_assert(has_a_row_for_each(test_traits, &TestTraits::test));

constexpr const TestTraits& traits_of(Test test) { return test_traits[static_cast<std::size_t>(test)]; }
constexpr Verb verb_of(Test test) { return traits_of(test).verb; }
constexpr bool is_latency(Test test) { return traits_of(test).latency; }
constexpr std::uint64_t default_size_bytes(Test test) { return traits_of(test).default_size_bytes; }
constexpr Test test_of(Verb verb, bool latency) {
  const auto fits = [=](const TestTraits& each) { return each.verb == verb && each.latency == latency; };
  return std::find_if(test_traits.begin(), test_traits.end(), fits)->test;
}
constexpr Test bandwidth_test(Verb verb) { return test_of(verb, false); }
constexpr Test latency_test(Verb verb) { return test_of(verb, true); }
// Of a test's sizes the largest is judged and shown for bandwidth, and the smallest for latency.
constexpr bool is_better_headline(Test test, std::uint64_t size_bytes, std::uint64_t other_bytes) {
  return is_latency(test) ? size_bytes < other_bytes : size_bytes > other_bytes;
}

// A NIC, as indexes into the run's nodes and that node's NICs.
struct NicRef {
  std::uint32_t node = 0;
  std::uint32_t nic = 0;

  friend bool operator==(const NicRef&, const NicRef&) = default;
  friend auto operator<=>(const NicRef&, const NicRef&) = default;
};

// The client drives. Payload flows from the client to the server, except for read, which pulls it from the server.
// Over TCP the tests are send_bw and send_lat.
struct Measurement {
  NicRef server;
  NicRef client;
  Test test = Test::write_bw;
  Transport transport = Transport::rc;
  Purpose purpose = Purpose::measure;
  std::uint32_t qps = 1;  // queue pairs, or TCP streams
  std::uint64_t size_bytes = 0;
  bool retest = false;          // of a suspect, or of a good link beside the suspects
  bool shares_nic = false;      // runs at the same time as the next or last trial, with which it has one NIC in common
  bool client_listens = false;  // over TCP
  bool quick = false;           // it need only show that its NICs are good, so a rough figure will do
  bool counts_losses = false;   // it runs for a fixed time, since to stop once steady would favour spans without loss
  bool duplex = false;          // its opposite runs at the same time, on the same connection
  bool finds_leaf = false;      // a reach check also tells whether its ends are on one leaf
  float limit_gbps = 0;         // a retest may stop once its figure is clearly on one side of this
  Sweep sweep;
  FlowLabels flows;  // for its first queue pairs or streams; the others get new ones

  // It shows whether flows get through, and gives no figure.
  bool is_check() const { return purpose == Purpose::reach || purpose == Purpose::path; }
  Engine engine() const {
    if (is_check()) return purpose == Purpose::reach ? Engine::reach : Engine::sweep;
    return is_latency(test) ? Engine::latency : Engine::bandwidth;
  }
};

}  // namespace model
}  // namespace rdma_probe
