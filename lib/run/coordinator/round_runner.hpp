#pragma once

#include "coordinator/dispatcher.hpp"
#include "coordinator/progress.hpp"
#include "coordinator/schedule.hpp"

namespace rdma_probe::coordinator {

// Has the planner's rounds carried out: phase by phase, and within a phase as many at once as do not disturb each
// other.
class RoundRunner {
 public:
  RoundRunner(Dispatcher& dispatcher, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
              Progress& progress)
      : dispatcher_(dispatcher), nodes_(nodes), settings_(settings), progress_(progress) {}

  std::vector<Outcome> run(const Round& round);

 private:
  // A position is an index into the phase.
  enum class State : std::uint8_t { waiting, held, failed_while_held, started };

  void run_reach_checks();
  void run_scheduled(std::optional<std::uint32_t> max_concurrent);
  template <class Queue, class Meanwhile>
  void run_queue(Queue& queue, const Meanwhile& meanwhile);
  Order order_of(std::size_t position);
  void hold_next(const Schedule& schedule);
  bool can_connect_ahead(const Measurement& planned) const;
  bool is_duplex(std::size_t index) const;
  std::uint8_t core_parts(const Measurement& planned, NicRef end) const;
  const Measurement& measurement(std::size_t position) const { return round_->measurements[phase_[position]]; }
  const Nic& nic_of(NicRef nic) const { return nodes_[nic.node].nics[nic.nic].nic; }
  NicRef scheduled_as(NicRef nic);

  Dispatcher& dispatcher_;
  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  Progress& progress_;
  std::vector<std::vector<std::uint32_t>> sharing_groups_;  // per node and NIC
  const Round* round_ = nullptr;
  std::vector<Outcome> outcomes_;
  std::vector<std::size_t> phase_;  // indexes into the round
  std::vector<State> states_;       // by position
  std::map<std::size_t, Dispatcher::Id> held_;
  std::size_t next_to_hold_ = 0;
  std::uint32_t rounds_ = 0;
  std::size_t done_ = 0;
};

}  // namespace rdma_probe::coordinator
