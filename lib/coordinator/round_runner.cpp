#include "coordinator/round_runner.hpp"

#include "bench/end.hpp"
#include "coordinator/foreign_traffic.hpp"
#include "coordinator/merge_ends.hpp"
#include "coordinator/reach_queue.hpp"
#include "coordinator/schedule.hpp"
#include "node/rates.hpp"

namespace rdma_probe::coordinator {
namespace {

// With more under way, a server is started together with its client's first message. That saves a third of the writes,
// which are then the coordinator's main cost, and costs each measurement one end's set-up time.
constexpr std::size_t most_started_at_both_ends = 64;

// A job that is time-sliced may never run for as long as one measurement.
constexpr std::uint8_t most_attempts = 4;
// For the ends of an overdue measurement to stop when told to.
constexpr Duration stop_limit = 3s;

enum class Phase { reach, sweep, latency, bandwidth };

Phase phase_of(const Measurement& measurement) {
  if (measurement.purpose == Purpose::reach) return Phase::reach;
  if (measurement.purpose == Purpose::path) return Phase::sweep;
  return is_latency(measurement.test) ? Phase::latency : Phase::bandwidth;
}

constexpr Side other(Side side) { return side == Side::client ? Side::server : Side::client; }

Outcome interruption() {
  return {.failure = Failure{FailureKind::interrupted, std::nullopt, "the run was interrupted"}};
}

}  // namespace

RoundRunner::RoundRunner(Fleet& fleet, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
                         Progress& progress)
    : fleet_(fleet), nodes_(nodes), settings_(settings), progress_(progress) {
  fleet_.on_frame = [this](std::uint32_t node, const protocol::Frame& frame) { take_frame_from(node, frame); };
  fleet_.on_loss = [this] { node_lost_ = true; };
}

RoundRunner::~RoundRunner() {
  fleet_.on_frame = nullptr;
  fleet_.on_loss = nullptr;
}

std::vector<Outcome> RoundRunner::run(const Round& round) {
  round_ = &round;
  outcomes_.assign(round.measurements.size(), {});
  done_ = 0;
  ++rounds_;
  for (const Phase phase : {Phase::reach, Phase::sweep, Phase::latency, Phase::bandwidth}) {
    first_serial_ += phase_.size();
    phase_.clear();
    finished_.clear();
    for (std::size_t index = 0; index < round.measurements.size(); ++index) {
      if (phase_of(round.measurements[index]) == phase) phase_.push_back(index);
    }
    running_.assign(phase_.size(), std::nullopt);
    if (phase == Phase::reach) {
      run_reach_checks();
    } else if (!phase_.empty()) {
      run_scheduled(round.max_concurrent);
    }
  }
  return std::move(outcomes_);
}

template <class Queue>
void RoundRunner::run_queue(Queue& queue) {
  for (;;) {
    while (const auto position = queue.start_next()) start(*position);
    if (finished_.empty() && running_count_ == 0) return;
    if (finished_.empty()) wait();
    for (const std::size_t position : finished_) queue.finish(position);
    finished_.clear();
  }
}

void RoundRunner::run_reach_checks() {
  if (phase_.empty()) return;
  std::vector<ReachQueue::Ends> checks;
  checks.reserve(phase_.size());
  for (std::size_t position = 0; position < phase_.size(); ++position)
    checks.push_back({measurement(position).client.node, measurement(position).server.node});
  ReachQueue queue(std::move(checks), nodes_.size());
  run_queue(queue);
}

void RoundRunner::run_scheduled(std::optional<std::uint32_t> max_concurrent) {
  std::vector<Schedule::Need> needs;
  for (std::size_t position = 0; position < phase_.size(); ++position) {
    const Measurement& planned = measurement(position);
    needs.push_back({scheduled_as(planned.client), scheduled_as(planned.server),
                     settings_.agent.bench.server_is_busy(planned.test), planned.retest, planned.shares_nic});
  }
  std::vector<std::uint32_t> cores;
  cores.reserve(nodes_.size());
  for (const Inventory& node : nodes_) cores.push_back(node.cores);
  Schedule schedule(std::move(needs), std::move(cores), max_concurrent);
  run_queue(schedule);
}

// NICs that share a PCIe link which cannot carry them all take turns, as if they were one.
NicRef RoundRunner::scheduled_as(NicRef nic) {
  sharing_groups_.resize(nodes_.size());
  std::vector<std::uint32_t>& groups = sharing_groups_[nic.node];
  if (groups.empty()) groups = node::pcie_sharing_groups(nodes_[nic.node]);
  return nic.nic < groups.size() ? NicRef{nic.node, groups[nic.nic]} : nic;
}

NicRef RoundRunner::end_of(std::size_t position, Side side) const {
  return side == Side::client ? measurement(position).client : measurement(position).server;
}

Failure RoundRunner::loss_of(std::uint32_t node, Side side) const {
  return {FailureKind::agent_lost, side, fleet_.absence(node).value_or(Absence{}).reason};
}

void RoundRunner::finish(std::size_t position, Outcome outcome) {
  if (std::exchange(running_[position], std::nullopt)) --running_count_;
  if (!outcome.at_s) outcome.at_s = to_seconds(Clock::now() - began_);
  outcomes_[phase_[position]] = std::move(outcome);
  finished_.push_back(position);
  ++done_;
}

// A task's number is twice its measurement's serial number, plus its side.
void RoundRunner::send(std::size_t position, Side side, protocol::FrameType type, std::string_view payload) {
  const auto task = static_cast<std::uint32_t>((first_serial_ + position) * 2 + static_cast<std::size_t>(side));
  fleet_.send(end_of(position, side).node, type, task, payload);
}

void RoundRunner::start(std::size_t position, std::uint8_t attempt) {
  if (fleet_.interrupted()) return finish(position, interruption());
  for (const Side side : both_sides) {
    const std::uint32_t node = end_of(position, side).node;
    if (fleet_.absence(node)) return finish(position, {.failure = loss_of(node, side)});
  }
  const Measurement& planned = measurement(position);
  const Nic& server = nodes_[planned.server.node].nics[planned.server.nic].nic;
  const Nic& client = nodes_[planned.client.node].nics[planned.client.nic].nic;
  const node::AddressWishes wishes{settings_.plan.gid_index, settings_.plan.netdevs};
  const auto addresses = node::choose_addresses(server, client, wishes);
  if (!addresses) {
    const std::string reason = node::explain_no_address_pair(server, client, wishes);
    return finish(position, {.failure = Failure{FailureKind::unreachable, std::nullopt, reason}});
  }
  const Duration due =
      fleet_.run_time() + bench::longest_measurement(settings_.agent.bench, planned.size_bytes, planned.qps);
  Running& running = running_[position].emplace(Running{due, *addresses, resumptions(position), attempt});
  running.started_s = to_seconds(Clock::now() - began_);
  running.server_started = ++running_count_ <= most_started_at_both_ends;
  if (running.server_started) start_end(position, running, Side::server);
  start_end(position, running, Side::client);
}

void RoundRunner::start_end(std::size_t position, const Running& running, Side side) {
  const Measurement& planned = measurement(position);
  const bool shares_core = planned.client.node == planned.server.node && nodes_[planned.client.node].cores < 2 &&
                           settings_.agent.bench.server_is_busy(planned.test);
  const protocol::Task task{.side = side,
                            .test = planned.test,
                            .transport = planned.transport,
                            .purpose = planned.purpose,
                            .nic = end_of(position, side).nic,
                            .address = side == Side::client ? running.addresses.client : running.addresses.server,
                            .qps = planned.qps,
                            .size_bytes = planned.size_bytes,
                            .shares_core = shares_core,
                            .retest = planned.retest,
                            .shares_nic = planned.shares_nic,
                            .client_listens = planned.client_listens,
                            .sweep = planned.sweep,
                            .flows = planned.flows};
  send(position, side, protocol::FrameType::start, encode(task));
}

void RoundRunner::tell_other_end(std::size_t position, Running& running, Side side, protocol::FrameType type,
                                 std::string_view payload) {
  if (!std::exchange(running.server_started, true)) start_end(position, running, Side::server);
  send(position, other(side), type, payload);
}

void RoundRunner::take_frame_from(std::uint32_t node, const protocol::Frame& frame) {
  const std::uint32_t position = frame.task / 2 - first_serial_;
  const auto side = static_cast<Side>(frame.task % 2);
  if (position >= running_.size()) return;
  std::optional<Running>& running = running_[position];
  if (!running || running->reported == side) return;
  if (end_of(position, side).node != node) throw DecodeError();
  if (frame.type == protocol::FrameType::relay) {
    tell_other_end(position, *running, side, protocol::FrameType::relay, frame.payload);
  } else if (frame.type == protocol::FrameType::result) {
    take_result(position, *running, side, decode<Outcome>(frame.payload));
  }
}

void RoundRunner::take_result(std::size_t position, Running& running, Side side, Outcome outcome) {
  Outcome& waiting = outcomes_[phase_[position]];
  outcome.at_s =
      outcome.at_s ? std::max(running.started_s, *outcome.at_s + to_seconds(Clock::now() - began_)) : running.started_s;
  if (!running.reported) {
    running.reported = side;
    waiting = std::move(outcome);
    return tell_other_end(position, running, side, protocol::FrameType::stop);
  }
  Outcome& client = side == Side::client ? outcome : waiting;
  Outcome& server = side == Side::client ? waiting : outcome;
  client.client.address = running.addresses.client;
  server.server.address = running.addresses.server;
  const Measurement& planned = measurement(position);
  const bool both_ways = !planned.is_check() && settings_.agent.bench.both_ways(planned.test);
  Outcome merged = merge_ends(std::move(client), std::move(server), both_ways);
  note_foreign_traffic(planned, nodes_[planned.server.node].nics[planned.server.nic].nic,
                       nodes_[planned.client.node].nics[planned.client.nic].nic, merged);
  conclude(position, running, std::move(merged));
}

std::uint32_t RoundRunner::resumptions(std::size_t position) const {
  return fleet_.resumptions(measurement(position).client.node) + fleet_.resumptions(measurement(position).server.node);
}

// While one end is stopped the other's clock runs on, so neither a figure nor a failure says anything about the link.
void RoundRunner::conclude(std::size_t position, const Running& running, Outcome outcome) {
  const auto without_result = [&](const char* reason) {
    finish(position, {.failure = Failure{FailureKind::interrupted, std::nullopt, reason}});
  };
  const bool lost_agent = outcome.failure && outcome.failure->kind == FailureKind::agent_lost && outcome.failure->side;
  if (lost_agent) return finish(position, std::move(outcome));
  if (resumptions(position) == running.resumptions) {
    if (running.overdue && outcome.failure) return without_result("the measurement did not finish in time");
    return finish(position, std::move(outcome));
  }
  if (running.attempt == most_attempts) return without_result("the job was suspended during every attempt");
  const auto attempt = static_cast<std::uint8_t>(running.attempt + 1);
  running_[position].reset();
  --running_count_;
  start(position, attempt);
}

void RoundRunner::take_losses() {
  for (std::size_t position = 0; position < running_.size(); ++position) {
    for (const Side side : both_sides) {
      std::optional<Running>& running = running_[position];
      if (!running || running->reported == side) continue;
      const std::uint32_t node = end_of(position, side).node;
      if (fleet_.absence(node)) take_result(position, *running, side, {.failure = loss_of(node, side)});
    }
  }
}

// An agent can keep up its heartbeat while a measuring thread is stuck in a driver. The other end is then waiting for
// it, so both are told to stop, and the one that does not is the one that hung.
void RoundRunner::give_up_on_overdue() {
  const Duration now = fleet_.run_time();
  for (std::size_t position = 0; position < running_.size(); ++position) {
    std::optional<Running>& running = running_[position];
    if (!running || now < running->due) continue;
    for (const Side side : both_sides) {
      if (running->reported == side || (side == Side::server && !running->server_started)) continue;
      if (running->overdue) {
        fleet_.lose(end_of(position, side).node, "never finished a measurement");
      } else {
        send(position, side, protocol::FrameType::stop);
      }
    }
    running->overdue = true;
    running->due = now + stop_limit;
  }
}

void RoundRunner::wait() {
  fleet_.turn(200ms);
  if (next_overdue_check_.expired()) {
    next_overdue_check_ = Deadline(1s);
    give_up_on_overdue();
  }
  if (std::exchange(node_lost_, false)) take_losses();
  for (std::size_t position = 0; fleet_.interrupted() && position < running_.size(); ++position) {
    if (running_[position]) finish(position, interruption());
  }
  progress_.show(fmt::format("round {}, measurements", rounds_), done_, outcomes_.size());
}

}  // namespace rdma_probe::coordinator
