#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/evidence.hpp"

namespace rdma_probe {
inline namespace model {

enum class Verdict : std::uint8_t { healthy, faulty, untested };
RDMA_PROBE_ENUM_NAMES(Verdict, "healthy", "faulty", "untested")

enum class NicStatus : std::uint8_t { good, unknown, bad };
RDMA_PROBE_ENUM_NAMES(NicStatus, "good", "unknown", "bad")

// A confirmed fault, or among the warnings a doubt, as a report stores it. Kinds and codes are text, so that readers
// pass over new ones.
struct Finding {
  std::string kind;  // "nic", "node", "link", "rail", "switch", "path" or "fabric"
  std::string code;  // stable: "slow", "unreachable", ...
  std::optional<std::string> node;
  std::optional<std::string> device;
  std::optional<int> port;
  std::optional<std::string> direction;  // "send", "receive" or "both"
  std::optional<PortName> peer;          // the other end of a link
  std::optional<std::string> switch_name;
  std::string reason;
  std::vector<std::string> evidence;  // corroborating facts, a sentence each
  std::optional<int> switch_port;     // of a NIC, on the switch `switch_name`
  std::optional<std::string> nodes;   // a host list of those whose traffic crosses a path
  std::optional<std::vector<std::string>>
      hops;                    // the routers on either side of a path's fault, as far as they answered
  std::optional<double> at_s;  // of a fault that came and went: its longest spell, from the start of the traffic
  std::optional<double> for_s;
  RDMA_PROBE_FIELDS(kind, code, node, device, port, direction, peer, switch_name, switch_port, nodes, hops, at_s, for_s,
                    reason, evidence)
};

// A run's results and verdict, in the terms of a report.
struct Assessment {
  Mode mode = Mode::pair;
  Verdict verdict = Verdict::untested;
  std::uint32_t rounds = 0;
  // In the order measured. Of the reach checks only the failures that the user should see are here: a dead link, or an
  // unreachable cell of the matrix.
  std::vector<Trial> trials;
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> notes;  // neither fault nor doubt: "TCP was used because ...", "no cable was exercised"
  std::vector<std::pair<NicRef, NicStatus>> selected;  // the NICs that were meant to be tested, sorted
  std::vector<Trial> reach_checks;                     // all of them, and the sweeps
  std::optional<PlanSettings> settings;                // absent in a report of release 1.0.0
  Policy policy;
  Timeline timeline;
};

}  // namespace model
}  // namespace rdma_probe
