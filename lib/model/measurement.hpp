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
  gpu_path,       // in a default run, from the GPU nearest to the client's NIC into the server's host memory
  path,           // a sweep, which compares the flows between two NICs; it gives no figure
  control,        // a cell of a matrix, alone, to show whether the cells that ran together disturbed each other
};
RDMA_PROBE_ENUM_NAMES(Purpose, "reach", "measure", "host-baseline", "reverse", "baseline", "gpu-path", "path",
                      "control")

constexpr Verb verb_of(Test test) { return static_cast<Verb>(static_cast<int>(test) / 2); }
constexpr bool is_latency(Test test) { return static_cast<int>(test) % 2 == 1; }
constexpr Test bandwidth_test(Verb verb) { return static_cast<Test>(static_cast<int>(verb) * 2); }
constexpr Test latency_test(Verb verb) { return static_cast<Test>(static_cast<int>(verb) * 2 + 1); }
// perftest's: 64 KiB for bandwidth, 2 B for latency, 8 B for atomics.
std::uint64_t default_size_bytes(Test test);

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
  bool retest = false;      // of a suspect, or of a good link beside the suspects
  bool shares_nic = false;  // runs at the same time as its neighbour in the round, with which it has one NIC in common
  bool client_listens = false;  // over TCP
  bool quick = false;           // it need only show that its NICs are good, so a rough figure will do
  bool counts_losses = false;   // it runs for a fixed time, since to stop once steady would favour spans without loss
  bool duplex = false;          // the next in the round is its opposite, and the two may run at once on one connection
  Sweep sweep;
  FlowLabels flows;  // for its first queue pairs or streams; the others get new ones

  // It shows whether flows get through, and gives no figure.
  bool is_check() const { return purpose == Purpose::reach || purpose == Purpose::path; }
};

}  // namespace model
}  // namespace rdma_probe
