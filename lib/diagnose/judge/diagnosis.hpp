#pragma once

#include <optional>
#include <vector>

#include "judge/flows.hpp"
#include "model/conclusion.hpp"

namespace rdma_probe::judge {

// What more would settle one series.
struct Questions {
  struct Suspect {
    HalfId half = 0;
    std::uint32_t retests = 0;
  };

  std::size_t series = 0;
  std::vector<Suspect> suspects;
  std::vector<Flow> links;     // to retest as they were
  std::vector<Flow> outliers;  // so much better than the baseline that, if they come again, it is too low
  std::vector<Flow> controls;  // good flows, to measure again beside the suspects
  // Per half, where there are suspects: its best share of the baseline, 1 if it is good, and -1 if it is no use as a
  // peer.
  std::vector<float> standing;
  std::vector<double> expected;  // per peer group: the score that a retest may reach
};

// It is valid until the next trial is taken in.
struct FlowRef {
  const FlowGroup* group = nullptr;
  const SweptFlow* flow = nullptr;
};

// What more would settle whether some paths are bad, and where.
struct PathQuestions {
  std::vector<FlowRef> retests;
  std::vector<FlowRef> lone_retests;  // with nothing else under way
  std::vector<PortId> unlocated;      // once for each witness that it should be swept with
  std::vector<PortId> witnesses;      // whose flows avoid the fault
};

struct Diagnosis {
  Verdict verdict = Verdict::untested;
  std::vector<Conclusion> conclusions;
  std::vector<NicStatus> statuses;        // per port
  std::vector<std::uint32_t> dead_links;  // for each planned link that gets nothing through, its last check
  bool recabled = false;                  // some nodes are cabled in another order than their peers
  std::vector<Questions> questions;
  PathQuestions path_questions;
  std::vector<std::uint32_t> doubtful_gpu_paths;  // trials to make again
};

}  // namespace rdma_probe::judge
