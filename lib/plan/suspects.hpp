#pragma once

#include <optional>
#include <vector>

#include "plan/odds.hpp"
#include "plan/quiet_round.hpp"

namespace rdma_probe::plan {

// One more measurement, and whose case it serves.
struct Retest {
  enum class For : std::uint8_t { suspect, link, control };

  SideId from = 0;
  SideId to = 0;
  For purpose = For::control;
  std::uint32_t subject = 0;  // the suspect's side, or the index of the link's case
  bool first_try = false;
};

// The sides that have yet to show one good score, and the case against each.
class Suspects {
 public:
  Suspects(RunState& run, const Series& series);

  // Closes the cases of those that have been cleared, convicted or given up on.
  void review(Odds& odds);
  const std::vector<SideId>& open() const { return open_; }
  bool node_has_open_case(PortId port) const { return open_on_node_[fabric_.node_of(port)] > 0; }
  // There is no third NIC to try it against, so only its link can be judged.
  bool stranded(SideId side) const { return cases_[side].stranded; }
  bool was_retested(SideId side) const { return cases_[side].attempts > 0; }

  // Pairs as many suspects as the round admits with peers known to be good. False if some had to wait.
  bool plan(QuietRound& round, std::vector<Retest>& retests) const;
  void record(const Retest& retest, std::optional<std::uint32_t> observation);
  // A peer on its rail that had not been checked turned out to be unreachable.
  void keep_to_known_peers(SideId side) { cases_[side].only_known_peers = true; }
  // Stranded sides may find peers on other rails. This takes a round of reach checks.
  void look_across_rails();

  void report() const;

 private:
  enum class State : std::uint8_t { unsuspected, open, cleared, convicted, undecided };
  struct Case {
    std::vector<std::uint32_t> observations;  // the poor ones
    State state = State::unsuspected;
    std::uint8_t attempts = 0;
    std::uint8_t void_attempts = 0;
    Excuse excuse = Excuse::none;  // of the latest retest that had one
    bool stranded = false;
    bool only_known_peers = false;
  };
  // The poor scores that a side had with peers known to be good.
  struct Evidence {
    double floor = 0;  // what the side must reach; 0 once it has
    std::vector<PortId> witnesses;
    std::vector<std::uint32_t> observations;
  };

  void accuse(std::uint32_t observation);
  Evidence evidence_against(SideId side) const;
  bool convincing(SideId side, const Evidence& evidence, const Odds& odds) const;
  bool is_open(SideId side) const { return cases_[side].state == State::open; }
  std::vector<SideId> open_sides_of(PortId port) const;
  // With no round, any peer that would do. With one, the best of those that it admits.
  std::optional<PortId> choose_peer(const std::vector<SideId>& sides, const QuietRound* round) const;
  void report_port(const std::vector<SideId>& sides, Standing standing) const;

  RunState& run_;
  const Fabric& fabric_;
  const Series& series_;
  std::vector<Case> cases_;  // per side
  std::vector<SideId> open_;
  std::vector<std::uint32_t> open_on_node_;
};

}  // namespace rdma_probe::plan
