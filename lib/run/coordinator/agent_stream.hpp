#pragma once

#include <unordered_map>

#include "coordinator/dispatcher.hpp"
#include "coordinator/progress.hpp"
#include "coordinator/schedule.hpp"
#include "plan/stream.hpp"

namespace rdma_probe::coordinator {

// Has the agents carry out the planner's measurements, as many at once as do not disturb each other.
class AgentStream : public plan::Stream {
 public:
  AgentStream(Dispatcher& dispatcher, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
              Progress& progress)
      : dispatcher_(dispatcher), nodes_(nodes), settings_(settings), progress_(progress), schedule_(nodes, settings) {}

  void submit(Planned planned) override;
  bool collect(std::vector<Trial>& trials) override;

 private:
  // The dispatcher keeps pointers to its trials.
  struct Begun {
    std::vector<Trial> trials;
    std::size_t unfinished = 0;
    std::optional<Dispatcher::Id> held;  // it has connected ahead, and waits for its turn
  };

  void start_all_that_may(std::vector<Trial>& trials);
  void begin(Schedule::Id id, bool held);
  void end(Schedule::Id id, std::vector<Trial>& trials);
  void hold_next();
  bool can_connect_ahead(const Measurement& planned) const;

  Dispatcher& dispatcher_;
  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  Progress& progress_;
  Schedule schedule_;
  std::unordered_map<Schedule::Id, Begun> begun_;
  std::size_t held_count_ = 0;
  Schedule::Id next_to_hold_ = 0;
  Engine last_started_ = Engine::reach;
  std::size_t planned_count_ = 0;  // without reach checks
  std::size_t ended_count_ = 0;
};

}  // namespace rdma_probe::coordinator
