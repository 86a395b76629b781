#pragma once

#include <string>
#include <vector>

#include "cabling/wiring.hpp"

// The fabric as Slurm's topology/tree wants it: one tree, with each node once.

namespace rdma_probe::cabling {

struct SlurmSwitch {
  std::string name;                     // unique, and one that Slurm takes
  std::vector<std::string> stands_for;  // the real switches
  std::vector<std::string> nodes;       // either these
  std::vector<std::string> children;    // or these
};

struct SlurmTree {
  std::vector<SlurmSwitch> switches;  // each after its children; empty when the map names no host
  std::size_t adapters_left_out = 0;  // whose host has no name that Slurm takes
  bool top_is_assumed = false;        // no switch of the map joins the others
};

SlurmTree make_slurm_tree(const Wiring& wiring);

std::string format_topology_conf(const SlurmTree& tree);
std::string format_topology_yaml(const SlurmTree& tree);

}  // namespace rdma_probe::cabling
