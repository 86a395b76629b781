#pragma once

#include <functional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "plan/probe.hpp"
#include "real_noise.hpp"
#include "simulated_paths.hpp"
#include "timeline/recorder.hpp"

namespace rdma_probe::plan {

enum class Addressing : std::uint8_t {
  subnet_per_rail,  // rails do not reach each other
  flat,             // one subnet
  routed,           // a subnet per NIC, all reaching each other
  infiniband,       // one default prefix, on rails that do not reach each other
  efa,
  tcp,         // plain interfaces, a subnet per rail
  routed_tcp,  // and a subnet per NIC
};

// What is true of a NIC, which the planner has to find out.
struct NicTruth {
  int network = 0;  // NICs reach those with the same
  double send_share = 1;
  double receive_share = 1;
  double send_loss = 0;
  double delay_us = 0;
  double foreign_gbps = 0;
  bool dead = false;
  double fault_chance = 1;    // that its slowness shows in any one measurement
  double foreign_chance = 1;  // that the other traffic meets any one measurement
  // With real noise it plays one adapter's results after another's, each for 0.5 s, or always those of this one.
  std::optional<std::size_t> own_noise_row;
};

// A time in a soak during which a NIC's flows keep only a share of their rate.
struct SimulatedOutage {
  NicRef nic;
  double at_s = 0;
  double for_s = 0;
  double share = 0;
  bool sending_only = false;
  bool link_down = false;
};

// Nodes n0, n1, ... with NICs nic0, nic1, ..., and a stand-in for the agents that measure on them.
// The judge sees only what agents would: figures, failures, and how the ports' counters moved.
class SimulatedFabric {
 public:
  SimulatedFabric(std::uint32_t node_count, std::uint32_t rail_count,
                  Addressing addressing = Addressing::subnet_per_rail, unsigned seed = 1);

  // Adds a NIC to each node.
  void add_rail(Addressing addressing, std::optional<double> rate_gbps);
  // Leaves leaf0, leaf1, ... under pods pod0, pod1, ... under the switch "core". With no pod size, leaves hang from it.
  void add_switches(std::uint32_t nodes_per_leaf, std::uint32_t leaves_per_pod = 0, bool tell_slurm = true);
  void for_each_nic(const std::function<void(InventoryNic&, NicRef)>& change);
  Nic& nic(std::uint32_t node, std::uint32_t index) { return nodes[node].nics[index].nic; }
  std::uint32_t leaf_of(NicRef ref) const { return nodes_per_leaf_ == 0 ? 0 : ref.node / nodes_per_leaf_; }

  void run(Probe& probe);
  RunRecord assess(const PlanSettings& settings = {});

  std::vector<Inventory> nodes;
  std::vector<std::vector<NicTruth>> truth;
  double noise = 0.03;           // standard deviation, as a share
  bool real_noise = false;       // in place of that
  double one_qp_share = 1;       // of the line rate, that one queue pair reaches
  double gpu_share = 1;          // of the host's bandwidth, that GPU memory reaches
  double taper = 0;              // nodes of a leaf per uplink; flows pick an uplink at random. 0: never a bottleneck
  double pcie_uplink_share = 0;  // what two neighbouring NICs get together, in line rates. 0: they share nothing
  double background_chance = 0;  // that another job takes much of a path without showing on the ports
  double measurement_s = 0.5;
  std::map<std::pair<NicRef, NicRef>, double>
      links;  // the share that gets from one NIC to another, where it is not all
  std::set<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>> leaves_apart;  // by rail, and in both orders
  std::set<std::pair<std::uint32_t, std::uint32_t>> busy_leaves;  // by rail: other jobs fill their uplinks
  // Has the last word on each outcome.
  std::function<void(const Measurement&, Outcome&)> tamper;

  std::vector<SimulatedOutage> outages;  // in order of time
  Policy policy;
  SimulatedPaths paths;

  std::size_t looks = 0;  // how often the planner has taken results
  std::size_t waits_for_a_timeout = 0;
  std::size_t most_at_once = 0;
  // Retests that ran beside another measurement on one of their nodes or leaf uplinks.
  std::size_t disturbed_retests = 0;
  std::size_t measurements_known_dead = 0;
  double own_cpu_s = 0;
  double elapsed_s = 0;

 private:
  friend class SimulatedStream;

  std::vector<Trial> soak(const SoakPlan& plan, timeline::Recorder& recorder);
  Outcome alone(const Measurement& measurement, bool gpu_memory);
  void follow_paths(const Measurement& measurement, bool has_company, Outcome& outcome);
  void measure_bandwidth(const Measurement& measurement, bool gpu_memory, Outcome& outcome);
  void count_own_traffic(const Measurement& measurement, Outcome& outcome);
  double capacity_gbps(NicRef ref, bool sending);
  double real_noise_now(NicRef ref) const;
  bool is_behind_a_queue(NicRef one, NicRef other) const;
  double uniform() { return static_cast<double>(random_()) / 4294967296.0; }
  double gaussian();

  std::mt19937 random_;
  std::uint32_t nodes_per_leaf_ = 0;
  unsigned seed_;
};

std::pair<NicRef, NicRef> sender_and_receiver(const Measurement& made);
// "nic slow n3 nic1 send", "link unreachable n0 nic0 n1 nic0", "switch slow leaf2": sorted, and so are a link's ends.
std::vector<std::string> summaries(const std::vector<Finding>& findings);
std::vector<std::pair<NicRef, NicStatus>> statuses(const RunRecord& result);
RunRecord saved_and_read(const RunRecord& result);
bool joins(const Measurement& measurement, NicRef one, NicRef other);
void fail(Outcome& outcome, FailureKind kind, std::optional<Side> side = {}, const std::string& reason = "it failed");

using Lines = std::vector<std::string>;
// Comparing with this shows the lines when a check fails.
inline const Lines no_lines;

}  // namespace rdma_probe::plan
