#pragma once

#include <unordered_map>

#include "coordinator/switchboard.hpp"
#include "protocol/agent_settings.hpp"

namespace rdma_probe::coordinator {

// The run's agents by node: who has arrived, who is alive, and who was lost and why.
class Fleet {
 public:
  Fleet(std::string token, const protocol::AgentSettings& settings);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  Switchboard& switchboard() { return switchboard_; }

  // Before the roll is closed.
  void expect(const std::vector<std::string>& nodes);
  void expect_count(std::size_t count) { expected_count_ = count; }
  void give_up_on(const std::string& node, Absence absence);
  bool has_greeted(const std::string& node) const;
  bool anyone_greeted() const { return anyone_greeted_; }
  std::size_t accounted_for() const { return accounted_for_; }
  std::size_t expected() const { return std::max(expected_count_, members_.size()); }
  bool complete() const { return expected() > 0 && accounted_for_ == expected(); }
  // Fixes the node numbers: those in `first` in that order, then the rest in natural order.
  std::vector<Inventory> close_roll(const std::vector<std::string>& first, const Absence& never_arrived);

  // After it.
  void send(std::uint32_t node, protocol::FrameType type, std::uint32_t task, std::string_view payload = {});
  const std::optional<Absence>& absence(std::uint32_t node) const { return roll_[node]->absence; }
  void lose(std::uint32_t node, std::string_view why);
  std::function<void(std::uint32_t node, const protocol::Frame&)> on_frame;
  std::function<void()> on_loss;
  // Tells every agent, and each that arrives later, the status that its tasks must end with.
  void announce(int status);
  bool anyone_connected() const { return !member_on_line_.empty(); }
  // Whether some node's tasks may be running without having heard the verdict.
  bool anyone_unreached() const;

  void interrupt() { interrupted_ = true; }
  bool interrupted() const { return interrupted_; }
  // Handles what arrives within `limit`, and keeps up the heartbeats.
  void turn(Duration limit);

 private:
  struct Member {
    std::string name;
    Switchboard::Line line = -1;
    std::optional<Inventory> inventory;
    std::optional<Absence> absence;
    std::optional<std::uint32_t> number;
    bool greeted = false;
    bool heard_verdict = false;

    bool working() const { return inventory && !absence; }
  };

  Member& member_named(const std::string& name);
  void set_absence(Member& member, Absence absence);
  void lose_member(Member& member, std::string_view why);
  void disconnect(Member& member);
  void greeted(Switchboard::Line line, const protocol::Greeting& greeting, const std::string& named);
  void received(Switchboard::Line line, const protocol::Frame& frame);
  void take_hello(Member& member, std::string_view payload);
  void tell_verdict(Member& member);
  void keep_alive();

  Switchboard switchboard_;
  std::string encoded_settings_;
  Duration silence_limit_;
  std::unordered_map<std::string, Member> members_;
  std::unordered_map<Switchboard::Line, Member*> member_on_line_;
  std::vector<Member*> roll_;
  std::size_t expected_count_ = 0;
  std::size_t accounted_for_ = 0;
  bool names_known_ = false;
  bool anyone_greeted_ = false;
  bool roll_closed_ = false;
  bool interrupted_ = false;
  std::optional<int> verdict_;
  Deadline next_heartbeat_{Duration::zero()};
  Deadline next_liveness_check_{Duration::zero()};
  Clock::time_point last_turn_ = Clock::now();
};

}  // namespace rdma_probe::coordinator
