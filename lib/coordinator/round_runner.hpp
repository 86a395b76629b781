#pragma once

#include "coordinator/fleet.hpp"
#include "coordinator/progress.hpp"
#include "model/evidence.hpp"
#include "node/addresses.hpp"
#include "options/settings.hpp"

namespace rdma_probe::coordinator {

// Has the fleet carry out the planner's rounds, and relays between the two ends of each measurement.
class RoundRunner {
 public:
  RoundRunner(Fleet& fleet, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
              Progress& progress);
  RoundRunner(const RoundRunner&) = delete;
  RoundRunner& operator=(const RoundRunner&) = delete;
  ~RoundRunner();

  std::vector<Outcome> run(const Round& round);

 private:
  // A position is an index into the phase.
  struct Running {
    Duration due;  // in the fleet's run time
    node::AddressPair addresses;
    std::uint32_t resumptions;  // at its start
    std::uint8_t attempt;
    std::optional<Side> reported;  // the end whose outcome waits, in the measurement's place, for the other's
    bool server_started = false;
    bool overdue = false;
    double started_s = 0;
  };

  void run_reach_checks();
  void run_scheduled(std::optional<std::uint32_t> max_concurrent);
  template <class Queue>
  void run_queue(Queue& queue);
  void start(std::size_t position, std::uint8_t attempt = 1);
  void start_end(std::size_t position, const Running& running, Side side);
  void finish(std::size_t position, Outcome outcome);
  void send(std::size_t position, Side side, protocol::FrameType type, std::string_view payload = {});
  void tell_other_end(std::size_t position, Running& running, Side side, protocol::FrameType type,
                      std::string_view payload = {});
  void take_frame_from(std::uint32_t node, const protocol::Frame& frame);
  void take_result(std::size_t position, Running& running, Side side, Outcome outcome);
  void conclude(std::size_t position, const Running& running, Outcome outcome);
  std::uint32_t resumptions(std::size_t position) const;
  void take_losses();
  void wait();
  void give_up_on_overdue();
  const Measurement& measurement(std::size_t position) const { return round_->measurements[phase_[position]]; }
  NicRef scheduled_as(NicRef nic);
  NicRef end_of(std::size_t position, Side side) const;
  Failure loss_of(std::uint32_t node, Side side) const;

  Fleet& fleet_;
  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  Progress& progress_;
  std::vector<std::vector<std::uint32_t>> sharing_groups_;  // per node and NIC
  const Round* round_ = nullptr;
  std::vector<Outcome> outcomes_;
  std::vector<std::size_t> phase_;               // indexes into the round
  std::vector<std::optional<Running>> running_;  // by position
  std::size_t running_count_ = 0;
  std::vector<std::size_t> finished_;  // positions, since the schedule last looked
  bool node_lost_ = false;             // since the last wait
  std::uint32_t first_serial_ = 0;     // of the phase, so that a late frame of an earlier one matches nothing
  std::uint32_t rounds_ = 0;
  Clock::time_point began_ = Clock::now();
  std::size_t done_ = 0;
  Deadline next_overdue_check_{Duration::zero()};
};

}  // namespace rdma_probe::coordinator
