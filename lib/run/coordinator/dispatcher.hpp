#pragma once

#include <deque>

#include "coordinator/fleet.hpp"
#include "model/run_record.hpp"
#include "node/addresses.hpp"
#include "options/settings.hpp"
#include "timeline/recorder.hpp"

namespace rdma_probe::coordinator {

// A measurement to carry out. What it points to must last until it has finished.
struct Order {
  const Measurement* measurement = nullptr;
  Outcome* outcome = nullptr;
  std::uint32_t tag = 0;                 // by which the caller knows it
  bool held = false;                     // it connects, and then waits to be released
  Outcome* opposite = nullptr;           // it runs both ways, and this is for the server's direction
  const Window* window = nullptr;        // in a soak, in the run's time
  timeline::FlowTrack* track = nullptr;  // for the samples of a soak's flow
  bool resumes_track = false;            // after its flow broke
};

// Starts measurements on the agents, relays between the two ends of each, and joins their results. It sees to it that
// every one finishes. When to start which is the caller's business.
class Dispatcher {
 public:
  using Id = std::uint32_t;

  Dispatcher(Fleet& fleet, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
             timeline::Recorder& recorder);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  // The id is good until the order has finished.
  Id start(const Order& order);
  void release(Id id);
  // Handles what arrives within `limit`.
  void wait(Duration limit);
  // Stops all that are under way, which finish at once as interrupted.
  void abandon();
  // The tags of those that have finished since the last call.
  std::vector<std::uint32_t> take_finished() { return std::exchange(finished_, {}); }
  bool interrupted() const { return fleet_.interrupted(); }
  bool has_finished() const { return !finished_.empty(); }
  std::size_t running_count() const { return running_count_; }
  // Since the run's traffic began.
  double now_s() const { return to_seconds(Clock::now() - began_); }

 private:
  using Tracks = std::array<std::optional<timeline::FlowTrack>, 2>;  // by the side that sampled it
  struct Running {
    Order order;
    Duration due{};  // in the fleet's run time
    node::AddressPair addresses;
    std::uint32_t resumptions = 0;  // at its start
    std::uint8_t attempt = 1;
    std::optional<Side> reported;  // the end whose outcome waits, in the order's place, for the other's
    bool active = false;
    bool server_started = false;
    bool overdue = false;
    double sent_s = 0;     // its task
    double started_s = 0;  // later, if it was held
    std::unique_ptr<Tracks> tracks;
    std::optional<WorstInterval> worst_interval;

    const Measurement& measurement() const { return *order.measurement; }
    NicRef end(Side side) const { return side == Side::client ? measurement().client : measurement().server; }
  };

  void begin(Id id);
  void start_end(Id id, Side side);
  void finish(Id id, Outcome outcome);
  void send(Id id, Side side, protocol::FrameType type, std::string_view payload = {});
  void tell_other_end(Id id, Side side, protocol::FrameType type, std::string_view payload = {});
  void take_frame_from(std::uint32_t node, const protocol::Frame& frame);
  void take_samples(Running& running, Side side, const Samples& samples);
  void record_tracks(Running& running, bool busy);
  void take_result(Id id, Side side, Outcome outcome);
  void conclude(Id id, Outcome outcome);
  std::uint32_t resumptions(const Running& running) const;
  Duration due_time(const Running& running) const;
  void take_losses();
  void give_up_on_overdue();
  const Nic& nic_of(NicRef nic) const { return nodes_[nic.node].nics[nic.nic].nic; }
  Failure loss_of(std::uint32_t node, Side side) const;

  Fleet& fleet_;
  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  timeline::Recorder& recorder_;
  std::deque<Running> running_;  // by id
  std::vector<Id> free_ids_;     // of which both ends have reported, so that no late frame can come
  std::size_t running_count_ = 0;
  std::vector<std::uint32_t> finished_;
  bool node_lost_ = false;  // since the last wait
  Clock::time_point began_ = Clock::now();
  Deadline next_overdue_check_{Duration::zero()};
};

}  // namespace rdma_probe::coordinator
