#pragma once

#include <list>

#include "coordinator/dispatcher.hpp"
#include "coordinator/progress.hpp"
#include "plan/soak_plan.hpp"

namespace rdma_probe::coordinator {

// Carries out one soak by the clock. The flows of a turn connect during the turn before, so the load has no gaps, and a
// flow that breaks is started again for what is left of its turn.
class SoakRunner {
 public:
  SoakRunner(Fleet& fleet, Dispatcher& dispatcher, timeline::Recorder& recorder, Progress& progress)
      : fleet_(fleet), dispatcher_(dispatcher), recorder_(recorder), progress_(progress) {}

  // Gives what plan::RunSoak does.
  std::vector<Trial> run(const plan::SoakPlan& plan);

 private:
  struct Flow {
    plan::SoakFlow planned;
    Window window;
    Window latency_window;
    Outcome outcome;
    Outcome latency_outcome;
    bool broke = false;
  };
  struct Turn {
    std::uint32_t first_tag = 0;  // each flow has two: for its load and for its latency
    double end_s = 0;
    std::vector<Flow> flows;
    std::vector<timeline::FlowTrack> tracks;  // by flow
    std::size_t unfinished = 0;
  };
  struct Restart {
    double at_s;
    std::uint32_t tag;
  };

  void begin_turn(std::vector<plan::SoakFlow> flows, double start_s, double end_s);
  Turn& turn_of(std::uint32_t tag);
  void start_load(std::uint32_t tag);
  void take_result(std::uint32_t tag);
  void take_load(Turn& turn, std::uint32_t tag);
  void end_turn(Turn& turn);
  void keep(Flow& flow);
  void handle_results_and_restarts();
  std::string status(double elapsed_s, double duration_s) const;

  Fleet& fleet_;
  Dispatcher& dispatcher_;
  timeline::Recorder& recorder_;
  Progress& progress_;
  std::list<Turn> turns_;  // that have not been recorded, oldest first
  std::deque<Restart> restarts_;
  std::uint32_t next_tag_ = 0;
  bool ending_ = false;
  std::map<NicRef, std::deque<Trial>> latest_;  // by client
  std::map<NicRef, Trial> failures_;            // each NIC's first that was not the link's
};

}  // namespace rdma_probe::coordinator
