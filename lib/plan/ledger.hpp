#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/fabric.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Runs rounds and keeps the trials. Failures that say nothing about the fabric become warnings here.
class Ledger {
 public:
  Ledger(const Fabric& fabric, const RunRound& run_round, Remarks& remarks);

  std::vector<Outcome> run(const Round& round);
  // Gives the trial's index.
  std::uint32_t keep(const Measurement& measurement, Outcome outcome);
  void reserve(std::size_t more_trials);

  bool interrupted() const { return interrupted_; }
  bool lost(PortId port) const { return lost_[fabric_.node_of(port)]; }
  bool lost(const Link& link) const { return lost(link.server) || lost(link.client); }
  const std::vector<Trial>& trials() const { return trials_; }
  Link link_of(const Trial& trial) const;

  void close(Assessment& assessment);

 private:
  struct Obstacle {
    Finding first;
    std::vector<std::string> nodes;
  };

  void note_failure(const Measurement& measurement, const Failure& failure);

  const Fabric& fabric_;
  const RunRound& run_round_;
  Remarks& remarks_;
  std::vector<Trial> trials_;
  std::uint32_t rounds_ = 0;
  std::vector<bool> lost_;
  bool interrupted_ = false;
  std::map<std::string, Obstacle> obstacles_;  // by cause
};

// Whether the fabric failed to carry the measurement, as opposed to the measurement not being made.
bool fabric_failed(const Outcome& outcome);

}  // namespace rdma_probe::plan
