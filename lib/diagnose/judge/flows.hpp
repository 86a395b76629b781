#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "judge/sweeps.hpp"

namespace rdma_probe::judge {

// A NIC's sending or receiving half. Where the metric has no direction, each NIC has only the first.
using HalfId = std::uint32_t;
constexpr PortId port_of(HalfId half) { return half / 2; }
constexpr bool receives(HalfId half) { return half % 2 == 1; }

// One result, as the parts that it crossed and a score.
struct Flow {
  HalfId from = 0;
  HalfId to = 0;
  std::uint32_t path = 0;  // twice its link's index, plus one for the link's second direction
  std::uint32_t trial = 0;
  float at_s = 0;
  float scatter = -1;  // how far it lay from the link's last result, as a share; negative for the first
  double score = 0;    // greater is better; 0 where the measurement broke down
  float packets = 0;
  float delay_us = 0;      // its least round trip
  float foreign_gbps = 0;  // of other traffic, where that made a port busy
  float margin = 0;        // the share by which a figure that is merely good enough may overstate the truth
  std::uint8_t configuration = 0;
  bool retest : 1 = false;
  bool accuses : 1 = true;  // false for one that can only show a part to be good
  bool repeated : 1 = false;
  bool unsteady : 1 = false;
  bool limited : 1 = false;
  bool from_busy : 1 = false;
  bool to_busy : 1 = false;
  bool had_losses : 1 = false;   // even if they were forgiven
  std::uint8_t tried_flows = 0;  // of a reach check

  HalfId other(HalfId half) const { return half == from ? to : from; }
  bool busy() const { return from_busy || to_busy; }
};

// Results can be compared only within one of these. A retest has its nodes to itself.
struct Configuration {
  std::uint32_t qps = 1;
  std::uint64_t size_bytes = 0;
  bool retest = false;

  friend bool operator==(const Configuration&, const Configuration&) = default;
};

// One metric of one test on every link.
struct Series {
  Metric metric = Metric::reach;
  Measurement example;    // its first, which gives the test, transport, size and memory
  bool directed = false;  // the payload goes one way
  std::vector<Configuration> configurations;
  std::vector<Flow> flows;
  std::vector<std::uint32_t> last_on_path;  // a flow's index plus one

  HalfId opposite(HalfId half, PortId peer) const { return peer * 2 + (directed && !receives(half) ? 1 : 0); }
  // Reads pull their payload from the server.
  bool pulls() const { return directed && verb_of(example.test) == Verb::read; }
  Link link_of(HalfId from, HalfId to) const {
    return pulls() ? Link{port_of(from), port_of(to)} : Link{port_of(to), port_of(from)};
  }
};

// What is known of whether two NICs can talk.
struct LinkRecord {
  Link link;
  bool planned = false;  // by the pattern, and not in search of a peer
  bool reached = false;
  bool measured = false;       // it has a result beyond checks
  bool on_two_leaves = false;  // a check has found more than one router between them
  std::uint8_t failures = 0;
  std::uint32_t uses = 0;          // how many results it has
  std::uint32_t last_failure = 0;  // a trial

  bool failed() const { return failures > 0 && !reached; }
};

double loss_events(const Outcome& outcome);
inline bool loses_packets(const Outcome& outcome) { return loss_events(outcome) > 0; }

// The evidence's trials in the judge's terms. It holds nothing else, and is kept from look to look only to save time.
class Flows {
 public:
  Flows(const Fabric& fabric, const RunRecord& evidence);
  // Takes in the trials that the evidence has gained.
  void update();

  const std::vector<Series>& series() const { return series_; }  // the first is that of reach
  const std::vector<LinkRecord>& links() const { return links_; }
  const std::vector<std::uint32_t>& links_of(PortId port) const { return links_of_[port]; }
  // How many other NICs it has been measured with.
  std::size_t peer_count(PortId port) const;
  const LinkRecord* find(const Link& link) const;
  bool works(PortId port) const { return works_[port]; }
  bool measured(PortId port) const { return measured_[port]; }
  // As the client of a measurement, and as the server.
  bool ran_without_loss(PortId port) const { return lossless_[2 * port] && lossless_[2 * port + 1]; }
  // Its agent is gone, or its retests cannot be made.
  bool lost(PortId port) const { return lost_[fabric_.node_of(port)] || void_retests_[port] > 2; }
  bool lost(const Link& link) const { return lost(link.server) || lost(link.client); }
  // The trials that ended in changed data, or in a failure that says nothing about the fabric.
  const std::vector<std::uint32_t>& mishaps() const { return mishaps_; }
  // The trials of a default run's GPU paths, which are no flows: they say nothing about a NIC on host memory.
  const std::vector<std::uint32_t>& gpu_paths() const { return gpu_paths_; }
  const Sweeps& sweeps() const { return sweeps_; }
  const Leaves& leaves() const { return leaves_; }
  // Whether the NIC's flows have labels, so that they can be told apart.
  bool labelled(PortId port) const { return labelled_[port]; }
  // Whether another interface of its node may answer ARP requests for it, or has been seen to.
  bool has_arp_flux(PortId port) const { return arp_flux_[port]; }

 private:
  void add(std::uint32_t index);
  std::uint32_t link_index(const Link& link);
  void add_reach(std::uint32_t index, const Link& link, std::uint32_t record);
  void note_lossless(HalfId half);
  void add_shared_nic(std::uint32_t index);
  Series& series_of(const Measurement& made, Metric metric);
  void add_flow(Series& series, std::uint32_t index, const Link& link, std::uint32_t record, double score);

  const Fabric& fabric_;
  const RunRecord& evidence_;
  Sweeps sweeps_;
  Leaves leaves_;
  std::uint32_t taken_ = 0;
  std::optional<std::uint32_t> first_of_two_;  // a trial that shares a NIC, until the other comes
  std::vector<Series> series_;
  std::vector<LinkRecord> links_;
  std::unordered_map<std::uint64_t, std::uint32_t> link_indexes_;
  std::vector<std::vector<std::uint32_t>> links_of_;
  std::vector<bool> works_;
  std::vector<bool> measured_;
  std::vector<bool> lossless_;  // per port, as client and as server
  std::vector<bool> labelled_;
  std::vector<bool> arp_flux_;
  std::vector<bool> lost_;  // per node
  std::vector<std::uint32_t> void_retests_;
  std::vector<std::uint32_t> mishaps_;
  std::vector<std::uint32_t> gpu_paths_;
};

}  // namespace rdma_probe::judge
