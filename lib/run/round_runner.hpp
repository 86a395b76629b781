#pragma once

#include <array>
#include <unordered_map>

#include "plan/campaign.hpp"
#include "run/fleet.hpp"
#include "run/progress.hpp"
#include "run/settings.hpp"

namespace rdma_probe {

// Has the fleet carry out the planner's rounds, and relays between the two ends of each measurement.
class RoundRunner {
 public:
  RoundRunner(Fleet& fleet, const std::vector<Inventory>& nodes, const RunSettings& settings, Progress& progress);
  RoundRunner(const RoundRunner&) = delete;
  RoundRunner& operator=(const RoundRunner&) = delete;
  ~RoundRunner();

  std::vector<Outcome> run(const Round& round);

 private:
  struct Running {
    std::size_t position;  // in the phase
    Deadline deadline;
    std::array<std::optional<Outcome>, 2> ends;  // by Side
  };

  void run_reach_checks();
  void run_scheduled(std::optional<std::uint32_t> max_concurrent);
  void start(std::size_t position);
  void fail(std::size_t position, Failure failure);
  void take_frame_from(std::uint32_t node, const Frame& frame);
  void take_result(std::uint32_t serial, Side side, Outcome outcome);
  void take_loss(std::uint32_t node);
  void wait();
  void give_up_on_overdue();
  const Measurement& measurement(std::size_t position) const { return round_->measurements[phase_[position]]; }
  NicRef end_of(std::size_t position, Side side) const;
  Failure loss_of(std::uint32_t node, Side side) const;

  Fleet& fleet_;
  const std::vector<Inventory>& nodes_;
  const RunSettings& settings_;
  Progress& progress_;
  const Round* round_ = nullptr;
  std::vector<Outcome> outcomes_;
  std::vector<std::size_t> phase_;  // indexes into the round
  std::unordered_map<std::uint32_t, Running> running_;
  std::vector<std::size_t> finished_;  // positions, since the schedule last looked
  std::vector<std::uint32_t> lost_;    // nodes, since the last wait
  std::uint32_t next_serial_ = 0;
  std::uint32_t rounds_ = 0;
  std::size_t done_ = 0;
  Deadline next_overdue_check_{Duration::zero()};
};

}  // namespace rdma_probe
