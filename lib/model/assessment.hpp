#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/measurement.hpp"
#include "model/outcome.hpp"

namespace rdma_probe::inline model {

enum class Mode : std::uint8_t { pair, matrix, scan, full };
RDMA_PROBE_ENUM_NAMES(Mode, "pair", "matrix", "scan", "full")

enum class Verdict : std::uint8_t { healthy, faulty, untested };
RDMA_PROBE_ENUM_NAMES(Verdict, "healthy", "faulty", "untested")

// One end of a link, by name.
struct PortName {
  std::string node;
  std::string device;
  int port = 1;
  RDMA_PROBE_FIELDS(node, device, port)
};

// A confirmed fault, or among the warnings a doubt. Kinds and codes are text, so that readers pass over new ones.
struct Finding {
  std::string kind;  // "nic", "node", "link", "switch" or "fabric"
  std::string code;  // stable: "slow", "unreachable", ...
  std::optional<std::string> node;
  std::optional<std::string> device;
  std::optional<int> port;
  std::optional<std::string> direction;  // "send", "receive" or "both"
  std::optional<PortName> peer;          // the other end of a link
  std::optional<std::string> switch_name;
  std::string reason;
  std::vector<std::string> evidence;  // corroborating facts, a sentence each
  RDMA_PROBE_FIELDS(kind, code, node, device, port, direction, peer, switch_name, reason, evidence)
};

struct Trial {
  Measurement measurement;
  Outcome outcome;
  std::uint32_t round = 0;
  std::optional<std::uint32_t> rail;  // where both ends are on the same one
  bool matched = false;               // matrix mode: the NIC pair is in the best matching
};

struct Assessment {
  Mode mode = Mode::pair;
  Verdict verdict = Verdict::untested;
  std::uint32_t rounds = 0;
  // In the order measured. A reach check that passed is left out. One that failed stays where the user should see it:
  // a dead rail, or an unreachable cell of the matrix.
  std::vector<Trial> trials;
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  std::vector<std::string> notes;  // neither fault nor doubt: "TCP was used because ...", "no cable was exercised"
  std::vector<NicRef> selected;    // the NICs that were meant to be tested, sorted
};

}  // namespace rdma_probe::inline model
