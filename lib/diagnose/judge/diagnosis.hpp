#pragma once

#include <optional>
#include <vector>

#include "judge/flows.hpp"
#include "model/conclusion.hpp"

namespace rdma_probe::judge {

// What more would settle one series.
struct Questions {
  struct OfHalf {
    HalfId half = 0;
    std::uint32_t retests = 0;
    double due_s = 0;             // a result before then would add little
    bool needs_new_peer = false;  // and nothing else will do
    bool wants_new_peer = false;
    PortId avoided = no_port;  // their link is the suspect
  };
  struct OfLink {
    Flow flow;
    std::uint32_t retests = 0;
    double due_s = 0;
    bool needs_repeat = true;  // else the only question is whether the links beside it are poor too
  };

  std::size_t series = 0;
  std::vector<OfHalf> halves;
  std::vector<OfLink> links;
  std::vector<Flow> outliers;  // so much better than the baseline that, if they come again, it is too low
  std::vector<Flow> controls;  // good flows, to measure again beside the suspects
  // Per half, where there are questions: its best share of the baseline, 1 if it is good, and -1 if it has no result.
  std::vector<float> standing;
  std::vector<double> expected;  // per peer group: the score that a retest may reach
  std::vector<double> limits;    // and the one that a NIC must
};

// What more would settle whether some paths are bad, and where.
struct PathQuestion {
  Part part = Part::uplinks;  // or `nic`, or `spine`
  PortId port = no_port;      // that NIC, or one under that leaf or those spines
  std::uint32_t sweep = 0;    // one that had poor flows
  std::uint32_t retests = 0;
  bool needs_new_peer = false;  // and nothing else will do
  std::vector<LeafId> rivals;   // of a spine: leaves whose own cables would explain as much
};

struct Diagnosis {
  std::vector<Conclusion> conclusions;
  std::vector<NicStatus> statuses;        // per port
  std::vector<bool> accounted_for;        // per port: a named part explains whatever it does
  std::vector<bool> unused;               // per port: it reaches nothing, and is taken to be on a network of its own
  std::vector<std::uint32_t> dead_links;  // for each planned link that gets nothing through, its last check
  bool recabled = false;                  // some nodes are cabled in another order than their peers
  double nic_limit = 1;                   // the least to which noise has lowered it
  Routes routes;
  std::vector<Questions> questions;
  std::vector<PathQuestion> path_questions;
  std::vector<std::uint32_t> doubtful_gpu_paths;  // trials to make again
};

}  // namespace rdma_probe::judge
