#pragma once

#include <map>
#include <random>
#include <tuple>

#include "model/run_record.hpp"

namespace rdma_probe::plan {

// What is true of a cable between a leaf and a spine.
struct CableTruth {
  bool dead = false;
  bool small_mtu = false;
  double loss = 0;
  double share = 1;                       // of a NIC's rate, that it carries
  Direction direction = Direction::both;  // in which it does so; it sends from its leaf
};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value);

// The equal-cost paths of an Ethernet fabric. Each direction of a flow takes the spine that its label hashes to.
class SimulatedPaths {
 public:
  // Two NICs that reach each other.
  struct Ends {
    std::uint32_t client_leaf = 0;
    std::uint32_t server_leaf = 0;
    double gbps = 0;  // that the NICs can carry both ways
    double loss = 0;  // of their own
    double delay_us = 0;
    double queue_us = 0;       // of other jobs' traffic
    bool has_company = false;  // other flows of ours are under way
  };

  explicit SimulatedPaths(unsigned seed) : random_(seed) {}

  // Keeps the labels that were asked for, and draws the rest.
  void choose_labels(const Measurement& made, Outcome& outcome);
  void sweep(const Measurement& made, const Ends& ends, Outcome& outcome);
  // What the worst of a measurement's flows meets.
  CableTruth worst_path(const Measurement& made, const Ends& ends, const FlowLabels& flows) const;
  // The address of the cable's end at the spine, or at the leaf.
  static std::string address(std::uint32_t leaf, std::uint32_t spine, bool at_spine);

  std::uint32_t spines = 0;
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, CableTruth> cables;  // by rail, leaf and spine
  bool routers_answer = true;
  bool hashes_queue_pairs = false;  // so that no label keeps its path, and no trace follows a flow
  double collision_chance = 0.15;   // that a burst shares a cable with another of ours

 private:
  std::uint32_t spine_of(const Measurement& made, std::uint16_t label, std::uint16_t listener_port, bool back) const;
  CableTruth cable(const Measurement& made, std::uint32_t leaf, std::uint32_t spine, Direction way) const;
  CableTruth path(const Measurement& made, const Ends& ends, std::uint16_t label, std::uint16_t listener_port) const;
  std::vector<std::string> trace(const Measurement& made, std::uint32_t from, std::uint32_t to,
                                 std::uint32_t spine) const;
  Burst burst(const Measurement& made, const Ends& ends, const CableTruth& met, Outcome& outcome);
  double uniform() { return static_cast<double>(random_()) / 4294967296.0; }

  std::mt19937 random_;
  std::uint64_t queue_pairs_ = 0;  // of the measurement under way
};

}  // namespace rdma_probe::plan
