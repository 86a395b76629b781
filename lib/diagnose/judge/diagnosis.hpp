#pragma once

#include <optional>
#include <vector>

#include "judge/flows.hpp"
#include "model/assessment.hpp"

namespace rdma_probe::judge {

enum class Severity : std::uint8_t {
  fault,
  untested,  // a warning that keeps the verdict from being `healthy`
  warning,
};

enum class Part : std::uint8_t {
  nic,
  node,
  link,
  rail,
  leaf,     // a switch, by the NICs under it
  uplinks,  // a switch, by the links that leave it
  core,     // a switch, by all the links between those below it
  fabric,
  path,  // some of the flows between the same NICs
};

enum class Direction : std::uint8_t { send, receive, both };
RDMA_PROBE_ENUM_NAMES(Direction, "send", "receive", "both")

// Each has the name of its code in a report. The first three take their code from what they refer to.
// Those from `flapping` on must stay last, because lib/report tells the causes of the timeline by their place.
enum class Cause : std::uint8_t {
  shortfall,  // the part is to blame for poor results
  absent,     // a node took no part
  not_run,    // a measurement could not be made
  unconfirmed,
  busy,
  limited,
  transient,
  congested,
  corrupt,
  misconfigured,
  isolated,
  partly_reachable,
  held_back,
  below_line_rate,
  uneven_rails,
  slow_gpu_path,
  interrupted,
  unknown_device,
  no_device,
  no_rdma_device,
  port_down,
  no_address,
  unusable,
  missing,
  no_peer,
  degraded_pcie,
  odd_rate,
  odd_mtu,
  degraded_bond,
  narrow_gpu_link,
  broken_gpu_path,
  small_mtu,
  flapping,
  intermittent,
  starved,
  often_down,
  error_bursts,
  not_lossless,
};
RDMA_PROBE_ENUM_NAMES(Cause, "shortfall", "absent", "not-run", "unconfirmed", "busy", "limited", "transient",
                      "congested", "corrupt", "misconfigured", "isolated", "partly-reachable", "held-back",
                      "below-line-rate", "uneven-rails", "slow-gpu-path", "interrupted", "unknown-device", "no-device",
                      "no-rdma-device", "port-down", "no-address", "unusable", "missing", "no-peer", "degraded-pcie",
                      "odd-rate", "odd-mtu", "degraded-bond", "degraded-pcie", "broken-gpu-path", "small-mtu",
                      "flapping", "intermittent", "starved", "flapping", "intermittent", "lossy")

enum class Yardstick : std::uint8_t { peers, line_rate, bound, estimate };

// A result, and what it was held against. Both are scores.
struct Shortfall {
  std::uint32_t trial = 0;
  Metric metric = Metric::reach;
  Yardstick yardstick = Yardstick::peers;
  double score = 0;
  double expected = 0;

  // Whether two parts fail in the same way.
  bool is_like(const Shortfall& other) const { return metric == other.metric && (score == 0) == (other.score == 0); }
};

// A time during which a part was out.
struct Spell {
  double at_s = 0;
  double for_s = 0;
  std::uint32_t event = 0;  // one that shows it

  double end_s() const { return at_s + for_s; }
};

// One thing that the judge has to say. lib/report puts it in words.
struct Conclusion {
  Severity severity = Severity::fault;
  Part part = Part::nic;
  Cause cause = Cause::shortfall;
  PortId port = no_port;  // the NIC, a link's sender, or an example for a larger part
  PortId peer = no_port;  // a link's other end, or the NIC that it is compared with
  std::optional<Direction> direction;
  std::optional<Shortfall> shortfall;  // for a part with several poor results, the best of them
  std::uint32_t failed_retests = 0;
  bool peer_good = false;                  // and for a link, so is the NIC at its first end; a path has been located
  std::uint32_t node = 0;                  // where `port` does not give it
  std::vector<PortId> members;             // of a larger part: a NIC of each conclusion that it stands for
  std::vector<fabric::SwitchId> switches;  // the one named, then any that the same paths pass
  std::vector<std::string> hops;           // of a path: the routers at its fault
  std::vector<Spell> spells;               // of a fault that came and went, the longest first
  std::uint64_t usual_count = 0;           // of its siblings, where a count stands out
};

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
