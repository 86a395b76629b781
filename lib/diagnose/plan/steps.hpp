#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "judge/diagnosis.hpp"
#include "plan/agenda.hpp"
#include "plan/pattern.hpp"
#include "plan/workload.hpp"

// What to measure next. Each step looks at the results so far and at what is under way, and adds to the agenda.
namespace rdma_probe::plan {

using judge::Route;

struct Situation {
  const Fabric& fabric;
  const Pattern& pattern;
  const RunRecord& evidence;
  const judge::Flows& flows;
  const judge::Diagnosis& diagnosis;
  Workload& workload;
  Agenda& agenda;

  // It has reached another, and no part that accounts for it has been named.
  bool is_usable(PortId port) const {
    return flows.works(port) && !flows.lost(port) && !diagnosis.accounted_for[port] &&
           diagnosis.statuses[port] != NicStatus::bad;
  }
  // Whether a check of it should count the routers on its way.
  bool may_share_a_leaf(const Link& link) const {
    const judge::Leaves& leaves = flows.leaves();
    return leaves.crosses(link) && !leaves.is_named(link.server) && !leaves.is_named(link.client) &&
           (fabric.tcp || fabric.ports[link.server].nic().kind == NicKind::roce);
  }
  bool has_reached(const Link& link) const {
    const judge::LinkRecord* record = flows.find(link);
    return record != nullptr && record->reached;
  }
};

// Reach checks beyond the pattern's own.
class ReachChecks {
 public:
  explicit ReachChecks(const Situation& now) : now_(now), leaves_checked_(now.fabric.rails.size()) {}

  // Throws UsageError where the link cannot run the tests that were asked for.
  void check(const Link& link);
  // False if it has been tried, or cannot be.
  bool check_once(const Link& link, bool retest);
  // The links that failed, again; their ends crosswise; and other peers for the NICs that have reached none.
  void answer(const judge::Questions& questions);
  // One link between every two leaves, once the leaves of a rail are known.
  void check_leaf_pairs();

 private:
  void recheck(const Link& link);
  bool check_a_far_peer(PortId port);
  void check_silent_neighbours(PortId port);
  void check_other_peers(PortId port);
  void check_another_rail(PortId port, std::uint32_t rail);
  void check_crosswise(const std::vector<Link>& failed);

  const Situation& now_;
  std::unordered_set<std::uint64_t> tried_;
  std::unordered_set<std::uint64_t> rechecked_;  // in this look
  std::vector<bool> leaves_checked_;             // per rail
  std::vector<std::uint8_t> explored_;
};

// Sweeps, which compare the flows between two NICs.
class Sweeper {
 public:
  explicit Sweeper(const Situation& now);

  // Between distant peers, and then for each leaf that has been left without a sound one.
  void sweep_rails();
  void answer(const std::vector<judge::PathQuestion>& questions);
  // Once for each link, to see whether the fault of a poor result follows its flows.
  void sweep_poor_link(const Trial& poor);
  // Gives the measurement flows that a sweep has found good. False where there are none yet.
  bool choose_good_flows(Measurement& made) const;
  // False if it has been swept already, or cannot be.
  bool look_for_good_flows(const Link& link);

 private:
  bool can_sweep(const Link& link) const;
  Measurement sweep_of(const Link& link, bool retest) const;
  void repeat_flows(const judge::SweepResult& earlier, Measurement& sweep) const;
  void cover_leaves(const fabric::Rail& rail);
  std::optional<Link> new_link_for(const judge::PathQuestion& question) const;
  PortId least_swept(judge::LeafId leaf) const;
  void add(Planned planned);

  const Situation& now_;
  std::vector<Link> distant_;  // not yet swept
  std::unordered_set<std::uint64_t> swept_;
  std::vector<std::uint32_t> counts_;         // per port, of its sweeps
  std::vector<bool> covered_;                 // per port: its leaf has had its turn in cover_leaves()
  std::vector<std::uint32_t> of_poor_links_;  // per rail
};

// The pattern's measurements: on each link as soon as it has answered, and on new ones for NICs that have lost a peer.
class FirstPass {
 public:
  FirstPass(const Situation& now, ReachChecks& checks, Sweeper& sweeper);

  // With `at_last`, it waits for nothing more. `take` gets the bandwidth tests, in place of the agenda, where it is
  // set.
  void advance(bool at_last);
  bool is_done() const { return waiting_.empty(); }
  std::function<void(Planned)> take;

 private:
  struct Waiting {
    PlannedLink planned;
    bool for_baseline = false;
    bool counts = true;  // among its NICs' peers
  };
  enum class Fate : std::uint8_t { wait, measure, drop };

  Fate fate_of(Waiting& waiting, bool at_last);
  void find_new_peer(PortId port);
  void add_phase(std::span<const Waiting> links, bool latency);
  void add(const Link& link, Measurement made);
  void add_loads_of_triangles();

  const Situation& now_;
  ReachChecks& checks_;
  Sweeper& sweeper_;
  std::vector<Waiting> waiting_;
  std::vector<std::uint32_t> peers_;                // per port: those that it has, or is waiting for
  std::unordered_set<std::uint64_t> taken_;         // links beyond the pattern's
  std::vector<std::array<PortId, 2>> first_peers_;  // per port, in a ring
  std::vector<PortId> short_of_peers_;
  std::vector<bool> loaded_;  // per rail
};

// What answers the judge's questions about results.
class Retests {
 public:
  Retests(const Situation& now, ReachChecks& checks, Sweeper& sweeper)
      : now_(now), checks_(checks), sweeper_(sweeper), explored_(now.fabric.ports.size()) {}
  void answer(const judge::Questions& questions);

 private:
  class OfSeries;

  const Situation& now_;
  ReachChecks& checks_;
  Sweeper& sweeper_;
  std::vector<std::uint8_t> explored_;
  std::unordered_set<judge::HalfId> loaded_;  // with both their peers
};

// Once host memory has settled which NICs are good, their ways to the step's GPUs; then those in doubt, again.
std::vector<Measurement> gpu_path_checks(const Situation& now);

// Whether a matrix's cells may run together. Where the CPU does the work, they are known to share it.
bool cells_may_overlap(const Fabric& fabric, const std::vector<Measurement>& cells);
// Runs them so, with the controls that show which were disturbed. Those are measured again alone. Nothing else may be
// under way.
std::vector<Trial> run_cells_together(const Fabric& fabric, const std::vector<Measurement>& cells, Stream& stream);

// With half the paths bad, so many flows miss either kind in one link of 30,000.
inline constexpr std::uint16_t flows_of_a_poor_link = 16;
// Whether the user's settings ask for the rail's paths to be swept.
bool wants_sweep(const Fabric& fabric, const fabric::Rail& rail);

// Links that tell a bad link between two leaves from a bad switch: another between the same two, and one from each to a
// third. `explored` counts how often that was done for each leaf, and limits it.
std::vector<Link> links_beside(const Situation& now, const Link& link, std::vector<std::uint8_t>& explored);

// Whether the rail has three NICs, which all reach each other.
bool is_triangle(const Situation& now, const fabric::Rail& rail);
// Has the NIC serve, or drive, both of the other two on its rail of three at once.
Planned load_with_both_peers(const Fabric& fabric, PortId port, Side side, Measurement like);

// The other NICs of the port's rail, nearest first, until `visit` gives true. Far ones are only sampled.
template <class Visit>
void visit_rail_mates(const Fabric& fabric, PortId port, const Visit& visit) {
  constexpr std::size_t nearby_places = 24;
  const std::vector<PortId>& rail = fabric.rail_of(port).ports;
  const std::size_t place = fabric.ports[port].place;
  for (std::size_t away = 1; away < rail.size(); away += away < nearby_places ? 1 : away / 8) {
    if (place + away < rail.size() && visit(rail[place + away])) return;
    if (place >= away && visit(rail[place - away])) return;
  }
}

}  // namespace rdma_probe::plan
