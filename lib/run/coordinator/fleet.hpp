#pragma once

#include <unordered_map>

#include "coordinator/run_clock.hpp"
#include "coordinator/socket_server.hpp"
#include "protocol/agent_settings.hpp"

namespace rdma_probe::coordinator {

// The run's agents by node: who has arrived, who is alive, and who was lost and why.
class Fleet {
 public:
  Fleet(std::string token, const protocol::AgentSettings& settings);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  SocketServer& socket_server() { return socket_server_; }

  // For agents that connect to us. It gives the listener, which stays the fleet's.
  const Descriptor& listen(const std::optional<PortRange>& ports);

  // These are for the time before number_nodes().
  void expect(const std::vector<std::string>& nodes);
  void expect_count(std::size_t count) { expected_count_ = count; }
  // Each agent is the child of a task, which calls for the verdict itself if its agent ends without one.
  void expect_tasks_to_call_back() { tasks_call_back_ = true; }
  void give_up_on(const std::string& node, Absence absence);
  bool has_greeted(const std::string& node) const;
  bool anyone_greeted() const { return greeted_count_ > 0; }
  bool everyone_greeted() const { return greeted_count_ == expected(); }
  std::size_t accounted_for() const { return accounted_for_; }
  std::size_t expected() const { return std::max(expected_count_, members_.size()); }
  bool complete() const { return expected() > 0 && accounted_for_ == expected(); }
  // Fixes the node numbers: those in `first` in that order, then the rest in natural order.
  std::vector<Inventory> number_nodes(const std::vector<std::string>& first, const Absence& never_arrived);

  // These are for the time after it.
  void send(std::uint32_t node, protocol::FrameType type, std::uint32_t task, std::string_view payload = {});
  const std::optional<Absence>& absence(std::uint32_t node) const { return by_number_[node]->absence; }
  void lose(std::uint32_t node, std::string_view why);
  // How often that node's agent, or this process, has been stopped and continued.
  std::uint32_t resumptions(std::uint32_t node) const { return by_number_[node]->resumptions + own_resumptions_; }
  std::function<void(std::uint32_t node, const protocol::Frame&)> on_frame;
  std::function<void(std::uint32_t node, const protocol::Frame&)> on_nccl_frame;
  std::function<void(std::uint32_t node, const protocol::Frame&)> on_watch_frame;
  std::function<void()> on_loss;
  // Agents send their hosts' settings whenever they have read them, so that no read can delay the run.
  std::vector<Inventory>* settings_go_to = nullptr;
  // Tells every node, and each that arrives later, the status that its tasks must end with.
  void announce(int status);
  bool has_announced() const { return verdict_.has_value(); }
  bool anyone_connected() const { return !callers_.empty(); }
  // Whether some node's tasks may be running without having heard the verdict.
  bool anyone_unreached() const { return heard_count_ < expected(); }
  // Whether an agent has gone and it is not yet known whether its task went with it, as when a job is cancelled.
  bool anyone_awaited() const { return !awaited_.empty(); }
  // The first node whose task ended while it waited for the verdict.
  const std::optional<std::string>& ended_task() const { return ended_task_; }

  // Signals become events, so that an interrupted run still reports what it has.
  void watch_signals();
  void interrupt() { interrupted_ = true; }
  bool interrupted() const { return interrupted_; }
  // Stands still while the job is suspended.
  Duration run_time() const { return clock_.now(); }
  // Handles what arrives within `limit`, and keeps up the heartbeats.
  void turn(Duration limit);
  // Turns while the condition holds, for at most `limit` of run time.
  void turn_while(const std::function<bool()>& condition, Duration limit);

 private:
  struct Member {
    std::string name;
    SocketServer::ConnectionId connection = -1;  // its agent's
    std::optional<Inventory> inventory;
    std::optional<Absence> absence;
    std::optional<std::uint32_t> number;
    Duration heard_at{};  // in run time
    std::uint32_t resumptions = 0;
    bool greeted = false;
    bool heard_verdict = false;
    bool task_ended = false;

    bool working() const { return inventory && !absence; }
  };
  struct Caller {
    Member* member;
    protocol::Role role;
  };
  struct Awaited {
    Duration since;  // in run time
    std::string why;
  };

  Member& member_named(const std::string& name);
  void set_absence(Member& member, Absence absence);
  void lose_member(Member& member, std::string_view why);
  void note_ended_task(Member& member);
  void disconnect(SocketServer::ConnectionId connection);
  void enrol_caller(Member& member, const protocol::Greeting& greeting);
  void greeted(SocketServer::ConnectionId connection, const protocol::Greeting& greeting, const std::string& named);
  void received(SocketServer::ConnectionId connection, const protocol::Frame& frame);
  void closed(SocketServer::ConnectionId connection, std::string_view why);
  void take_hello(Member& member, std::string_view payload);
  void take_host_settings(Member& member, std::string_view payload);
  void take_goodbye(SocketServer::ConnectionId connection, bool heard_verdict);
  void note_sign_of_life(Member& member, protocol::FrameType type);
  bool is_paused() const;
  void keep_alive();

  Descriptor signals_;
  SocketServer socket_server_;
  std::string encoded_settings_;
  Duration silence_limit_;
  std::unordered_map<std::string, Member> members_;
  std::unordered_map<SocketServer::ConnectionId, Caller> callers_;
  std::unordered_map<Member*, Awaited> awaited_;
  std::unordered_map<Member*, Clock::time_point> suspended_since_;
  std::vector<Member*> by_number_;
  std::size_t expected_count_ = 0;
  std::size_t accounted_for_ = 0;
  std::size_t greeted_count_ = 0;
  std::size_t heard_count_ = 0;
  std::size_t agent_count_ = 0;  // that are connected
  std::uint32_t own_resumptions_ = 0;
  bool tasks_call_back_ = false;
  bool names_known_ = false;
  bool nodes_numbered_ = false;
  bool interrupted_ = false;
  std::optional<std::string> ended_task_;
  std::optional<int> verdict_;
  RunClock clock_;
  Clock::time_point anyone_heard_at_ = Clock::now();
  Deadline next_heartbeat_{Duration::zero()};
  Deadline next_liveness_check_{Duration::zero()};
};

}  // namespace rdma_probe::coordinator
