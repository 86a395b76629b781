#pragma once

#include <functional>
#include <vector>

#include "judge/diagnosis.hpp"
#include "plan/pattern.hpp"
#include "plan/workload.hpp"

// What to measure next, at each stage of a run. None of these starts traffic.
namespace rdma_probe::plan {

struct Situation {
  const Fabric& fabric;
  const Pattern& pattern;
  const PlannedLinks& links;  // the pattern's, by round and phase
  const RunRecord& evidence;
  const judge::Flows& flows;
  const judge::Diagnosis& diagnosis;
  Workload& workload;
};

// One outcome per measurement, in order, each on fresh queue pairs. Once an agent is lost or the run is interrupted,
// the measurements concerned fail at once with that kind.
using RunRound = std::function<std::vector<Outcome>(const Round&)>;

// Every link of the pattern. Throws UsageError where one cannot run the tests that were asked for.
Round first_reach_checks(const Situation& now);
// The links that failed, again; their ends crosswise; and other peers for the NICs that have reached none.
Round more_reach_checks(const Situation& now);
// The pattern's measurements on the links that work, and on new ones for NICs that have lost a peer.
std::vector<Round> first_pass(const Situation& now);
// What answers the judge's questions.
std::vector<Round> retests(const Situation& now);
// Once host memory has settled which NICs are good, their ways to the step's GPUs; then those in doubt, again.
Round gpu_path_checks(const Situation& now);

// Whether a matrix's cells may run together. Where the CPU does the work, they are known to share it.
bool cells_may_overlap(const Fabric& fabric, const Round& round);
// Runs them so, and adds to the round the controls that show which were disturbed. Those are measured again alone.
std::vector<Outcome> run_cells_together(Round& round, const RunRound& run_round);

// With half the paths bad, so many flows miss either kind in one link of 30,000.
inline constexpr std::uint16_t flows_of_a_poor_link = 16;
// Whether the user's settings ask for the rail's paths to be swept.
bool wants_sweep(const Fabric& fabric, const fabric::Rail& rail);
// The sweep of distant peers, and then what answers the judge's questions about paths.
std::vector<Round> path_checks(const Situation& now);
// The flows of some results that have stayed poor, beside new ones between the same NICs.
std::vector<Measurement> sweeps_of_poor_links(const Situation& now);
// On a rail with a bad path NICs are measured on good flows only. The first finds some, and the second uses them.
Round search_for_good_flows(const Situation& now, const Round& round);
void choose_good_flows(const Situation& now, Round& round);

// Whether the rail has three NICs, which all reach each other.
bool is_triangle(const Situation& now, const fabric::Rail& rail);
// Has the NIC serve, or drive, both of the other two on its rail of three at once. `rounds` has one for each place on
// such a rail and side, because these must not meet any other traffic.
void load_with_both_peers(const Fabric& fabric, PortId port, Side side, Measurement like, std::vector<Round>& rounds);

// The other NICs of the port's rail, nearest first, until `visit` gives true. Far ones are only sampled.
template <class Visit>
void visit_rail_mates(const Fabric& fabric, PortId port, const Visit& visit) {
  constexpr std::size_t nearby_places = 24;
  const std::vector<PortId>& rail = fabric.rail_of(port).ports;
  const std::size_t place = fabric.ports[port].place;
  for (std::size_t away = 1; away < rail.size(); away += away < nearby_places ? 1 : away / 2) {
    if (place + away < rail.size() && visit(rail[place + away])) return;
    if (place >= away && visit(rail[place - away])) return;
  }
}

}  // namespace rdma_probe::plan
