#pragma once

// What the processes of all made-up nodes share: one file in $STANDIN_FABRIC, mapped into each.

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "clock.hpp"

namespace verbs_standin {

constexpr std::uint32_t max_pairs = 4096;
constexpr std::uint32_t max_regions = 4096;
constexpr std::uint32_t max_ports = 2048;
constexpr std::uint32_t max_lanes = 8192;
constexpr std::uint32_t max_requests = 2048;

// One direction of a cable or a PCIe link. The flows that cross it share its payload rate.
struct Lane {
  std::uint32_t id = 0;
  double gbps = 0;
};

struct Lanes {
  std::uint32_t count = 0;
  std::array<Lane, 12> items{};

  void add(Lane lane) { items.at(count++) = lane; }
  const Lane* begin() const { return items.data(); }
  const Lane* end() const { return items.data() + count; }
};

// A port's `standin` file. `Port` in description.py says what each means.
struct PortTraits {
  std::uint32_t id = 0, network = 0, vendor_id = 0, mtu = 0, packet_bytes = 0, header_bytes = 0;
  bool ethernet = false, srd = false, batches = false, dead = false;
  bool gpu_loses_reads = false, gpu_loses_writes = false;
  std::uint32_t ece = 0;
  int lossless_class = -1, routed_gid = -1;
  double latency_ns = 0, message_ns = 0, loss = 0, noise = 0, dips = 0, refresh_ns = 0, speed_without_ece = 1;
  Lanes members, host_path, gpu_path, data_direct_path;  // outwards; the way in has the next id
  Lanes host_memory;                                     // both ways share it
};

struct Receive {
  std::uint64_t id = 0;
  ibv_sge buffer{};
  ibv_wc_opcode opcode = IBV_WC_RECV;
  std::uint32_t arrived_bytes = 0;
};

// What a peer can see of a queue pair.
struct SharedPair {
  std::atomic<std::uint32_t> number;  // 0 while the slot is free
  std::atomic<bool> ready;
  std::atomic<bool> has_port;  // on a device with several, only once it is in INIT
  std::uint32_t ece;           // in use
  PortTraits port;
  ibv_gid gid;
  std::uint16_t lid, pkey;
  int gid_index;
  Lanes flow;  // empty until it sends in bulk
  std::atomic<double> gbps;
  std::atomic<std::uint32_t> receives_posted, receives_filled;
  std::array<Receive, max_requests> receives;
};

struct SharedRegion {
  pid_t process;
  std::uint64_t address, iova, bytes;
  bool data_direct;

  // The CUDA stand-in registers its pages under another address.
  bool on_gpu() const { return address != iova; }
};

// In the order of COUNTS in description.py.
enum Count { bytes_out, bytes_in, packets_out, packets_in, resent, out_of_order, damaged, gave_up, count_kinds };

struct Counter {
  std::atomic<std::uint64_t> total, shown;
  std::atomic<Nanoseconds> period;

  void add(std::uint64_t amount, Nanoseconds refresh_ns);
  // With `refresh_ns`, as it stood when the card last reported.
  std::uint64_t read(Nanoseconds refresh_ns);
};

struct Fabric {
  std::atomic<std::uint32_t> pairs_made, regions_made;
  std::uint32_t flow_count;
  std::array<std::uint32_t, max_pairs> flows;  // slots of the pairs that send in bulk
  std::array<std::array<Counter, count_kinds>, max_ports> counters;
  std::array<SharedRegion, max_regions> regions;
  std::array<SharedPair, max_pairs> pairs;
};

Fabric& fabric();
SharedPair* find_pair(std::uint32_t number);
// These two share the lanes out anew among the flows that it meets.
void start_flow(SharedPair& pair, const Lanes& lanes);
void end_flow(SharedPair& pair);

// Logs what a real device would refuse, so that a fall-back in the caller cannot hide it. Gives `code`, in errno too.
int refuse(int code, const std::string& reason);

}  // namespace verbs_standin
