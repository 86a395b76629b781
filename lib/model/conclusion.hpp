#pragma once

#include <set>

#include "base/boxed.hpp"
#include "model/finding.hpp"
#include "model/host_setting.hpp"
#include "model/measurement.hpp"
#include "model/policy.hpp"

// What the judge hands over to be put in words. It refers to a run's NICs, switches and trials by their indexes.
namespace rdma_probe {
inline namespace model {

using PortId = std::uint32_t;
inline constexpr PortId no_port = UINT32_MAX;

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
  leaf,       // a switch, by the NICs under it
  uplinks,    // a switch, by the links that leave it
  leaf_pair,  // a switch, by its links to one other leaf
  core,       // a switch, by all the links between those below it
  fabric,
  path,   // some of the flows between the same NICs
  spine,  // some of the flows between any two leaves
};

FindingKind kind_of(Part part);
// Whether it is more than one node or link.
inline bool is_shared(Part part) { return part != Part::nic && part != Part::node && part != Part::link; }

// What is judged of a result.
enum class Metric : std::uint8_t {
  reach,
  bandwidth,
  loss,            // errors and retries per packet
  median_latency,  // against the user's bound only: distance and host load move it too much
  least_latency,   // against like NICs
};
// Latency and loss are scored by their inverse, so that a greater score is always better.
double inverse_score(Metric metric, double figure, const Policy& policy);
// Gb/s, microseconds or a share of the packets, from the score that it gives.
double figure_of(Metric metric, double score, const Policy& policy);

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

// What a conclusion about the job's own NCCL rests on.
struct NcclGrounds {
  std::vector<std::uint32_t> nodes;  // that it is about; for one node, then a like node that it differs from
  std::optional<std::uint32_t> collective;
  std::optional<double> baseline_gbytes_per_s;
  Yardstick yardstick = Yardstick::peers;
  bool on_every_rail = false;
  bool located = true;  // else the part only stands for all that the collective crossed
};

// One thing that the judge has to say.
struct Conclusion {
  Severity severity = Severity::fault;
  Part part = Part::nic;
  Cause cause = Cause::shortfall;
  PortId port = no_port;  // the NIC, a link's sender, or an example for a larger part
  PortId peer = no_port;  // a link's other end, or the NIC that it is compared with
  std::optional<Direction> direction;
  std::optional<Shortfall> shortfall;  // for a part with several poor results, the best of them
  std::uint32_t failed_retests = 0;
  bool peer_good = false;               // and for a link, so is the NIC at its first end; a path has been located
  std::uint32_t node = 0;               // where `port` does not give it
  std::vector<PortId> members;          // of a larger part: a NIC of each conclusion that it stands for
  std::vector<std::uint32_t> switches;  // the one named, then any that the same paths pass
  std::vector<std::string> hops;        // of a path: the addresses of its bad cable
  std::string last_router;              // of a dead path: an address of the router after which its traces fall silent
  std::vector<PortId> far_members;      // of a pair of leaves: the other's NICs
  std::vector<Spell> spells;            // of a fault that came and went, the longest first
  std::size_t link_count = 0;           // of a switch: how many links through it are bad
  std::uint64_t usual_count = 0;        // of its siblings, where a count stands out
  std::optional<NcclGrounds> nccl;
  Boxed<Difference> difference;
};

// Where the devices cannot run what was asked for.
struct Adaptation {
  enum class Kind : std::uint8_t { test_left_out, test_replaced, size_fixed, sizes_left_out };
  Kind kind = Kind::test_left_out;
  Test test = Test::write_bw;
  Test replacement = Test::write_bw;
  std::uint64_t limit_bytes = 0;

  friend auto operator<=>(const Adaptation&, const Adaptation&) = default;
};

// What a run did and did not cover, where that is neither a fault nor a doubt.
struct Extent {
  std::set<Adaptation> adaptations;
  bool recabled = false;  // some nodes are cabled in another order than their peers
  std::size_t swept_flows = 0;
  std::size_t swept_links = 0;
  std::vector<PortId> unswept;   // the NICs of leaves that should have been swept too
  bool can_choose_paths = true;  // on those links
  std::size_t leaf_pairs = 0;
  std::size_t tried_leaf_pairs = 0;
  double nic_limit = 1;  // the least share of the baseline to which noise let a NIC be held
};

}  // namespace model
}  // namespace rdma_probe
