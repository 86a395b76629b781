#include "run/round_runner.hpp"

#include "bench/end.hpp"
#include "node/addresses.hpp"
#include "run/merge_ends.hpp"
#include "run/schedule.hpp"

namespace rdma_probe {
namespace {

enum class Phase { reach, latency, bandwidth };

Phase phase_of(const Measurement& measurement) {
  if (measurement.purpose == Purpose::reach) return Phase::reach;
  return is_latency(measurement.test) ? Phase::latency : Phase::bandwidth;
}

constexpr Side other(Side side) { return side == Side::client ? Side::server : Side::client; }
constexpr std::size_t index_of(Side side) { return static_cast<std::size_t>(side); }
constexpr std::uint32_t task_number(std::uint32_t serial, Side side) { return serial * 2 + index_of(side); }

Failure interruption() { return {FailureKind::interrupted, std::nullopt, "the run was interrupted"}; }

}  // namespace

RoundRunner::RoundRunner(Fleet& fleet, const std::vector<Inventory>& nodes, const RunSettings& settings,
                         Progress& progress)
    : fleet_(fleet), nodes_(nodes), settings_(settings), progress_(progress) {
  fleet_.on_frame = [this](std::uint32_t node, const Frame& frame) { take_frame_from(node, frame); };
  fleet_.on_loss = [this](std::uint32_t node) { lost_.push_back(node); };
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
  for (const Phase phase : {Phase::reach, Phase::latency, Phase::bandwidth}) {
    phase_.clear();
    finished_.clear();
    for (std::size_t index = 0; index < round.measurements.size(); ++index) {
      if (phase_of(round.measurements[index]) == phase) phase_.push_back(index);
    }
    if (phase == Phase::reach) {
      run_reach_checks();
    } else if (!phase_.empty()) {
      run_scheduled(round.max_concurrent);
    }
  }
  return std::move(outcomes_);
}

void RoundRunner::run_reach_checks() {
  for (std::size_t position = 0; position < phase_.size(); ++position) start(position);
  while (!running_.empty()) wait();
}

void RoundRunner::run_scheduled(std::optional<std::uint32_t> max_concurrent) {
  std::vector<Schedule::Need> needs;
  for (std::size_t position = 0; position < phase_.size(); ++position) {
    const Measurement& planned = measurement(position);
    needs.push_back({planned.client, planned.server, settings_.agent.bench.server_is_busy(planned.test)});
  }
  std::vector<std::uint32_t> cores;
  cores.reserve(nodes_.size());
  for (const Inventory& node : nodes_) cores.push_back(node.cores);
  Schedule schedule(std::move(needs), std::move(cores), max_concurrent);
  for (;;) {
    while (const auto position = schedule.start_next()) start(*position);
    if (finished_.empty() && running_.empty()) return;
    if (finished_.empty()) wait();
    for (const std::size_t position : finished_) schedule.finish(position);
    finished_.clear();
  }
}

NicRef RoundRunner::end_of(std::size_t position, Side side) const {
  return side == Side::client ? measurement(position).client : measurement(position).server;
}

Failure RoundRunner::loss_of(std::uint32_t node, Side side) const {
  return {FailureKind::agent_lost, side, fleet_.absence(node).value_or(Absence{}).reason};
}

void RoundRunner::fail(std::size_t position, Failure failure) {
  outcomes_[phase_[position]].failure = std::move(failure);
  finished_.push_back(position);
  ++done_;
}

void RoundRunner::start(std::size_t position) {
  if (fleet_.interrupted()) return fail(position, interruption());
  for (const Side side : both_sides) {
    const std::uint32_t node = end_of(position, side).node;
    if (fleet_.absence(node)) return fail(position, loss_of(node, side));
  }
  const Measurement& planned = measurement(position);
  const Nic& server = nodes_[planned.server.node].nics[planned.server.nic].nic;
  const Nic& client = nodes_[planned.client.node].nics[planned.client.nic].nic;
  const AddressWishes wishes{settings_.plan.gid_index, settings_.plan.netdevs};
  const auto addresses = choose_addresses(server, client, wishes);
  if (!addresses) {
    return fail(position, {FailureKind::unreachable, std::nullopt, explain_no_address_pair(server, client, wishes)});
  }
  const BenchSettings& bench = settings_.agent.bench;
  const bool shares_core = planned.client.node == planned.server.node && nodes_[planned.client.node].cores < 2 &&
                           bench.server_is_busy(planned.test);
  const std::uint32_t serial = next_serial_++;
  running_.emplace(serial, Running{position, Deadline(longest_measurement(bench, planned.size_bytes, planned.qps))});
  outcomes_[phase_[position]].client.address = addresses->client;
  outcomes_[phase_[position]].server.address = addresses->server;
  for (const Side side : both_sides) {
    const NicRef end = end_of(position, side);
    const std::uint32_t address = side == Side::client ? addresses->client : addresses->server;
    const Task task{side,    planned.test, planned.transport,  planned.purpose, end.nic,
                    address, planned.qps,  planned.size_bytes, shares_core};
    fleet_.send(end.node, FrameType::start, task_number(serial, side), encode(task));
  }
}

void RoundRunner::take_frame_from(std::uint32_t node, const Frame& frame) {
  const std::uint32_t serial = frame.task / 2;
  const auto side = static_cast<Side>(frame.task % 2);
  const auto found = running_.find(serial);
  if (found == running_.end()) return;
  const std::size_t position = found->second.position;
  if (end_of(position, side).node != node) throw DecodeError();
  if (frame.type == FrameType::relay) {
    fleet_.send(end_of(position, other(side)).node, FrameType::relay, task_number(serial, other(side)), frame.payload);
  } else if (frame.type == FrameType::result) {
    take_result(serial, side, decode<Outcome>(frame.payload));
  }
}

void RoundRunner::take_result(std::uint32_t serial, Side side, Outcome outcome) {
  Running& running = running_.at(serial);
  auto& [client, server] = running.ends;
  running.ends[index_of(side)] = std::move(outcome);
  if (!client || !server) {
    return fleet_.send(end_of(running.position, other(side)).node, FrameType::stop, task_number(serial, other(side)));
  }
  const Measurement& planned = measurement(running.position);
  Outcome& result = outcomes_[phase_[running.position]];
  client->client.address = result.client.address;
  server->server.address = result.server.address;
  const bool both_ways = planned.purpose != Purpose::reach && settings_.agent.bench.both_ways(planned.test);
  result = merge_ends(std::move(*client), std::move(*server), both_ways);
  finished_.push_back(running.position);
  ++done_;
  running_.erase(serial);
}

void RoundRunner::take_loss(std::uint32_t node) {
  std::vector<std::pair<std::uint32_t, Side>> unfinished;
  for (const auto& [serial, running] : running_) {
    for (const Side side : both_sides) {
      if (end_of(running.position, side).node == node && !running.ends[index_of(side)]) {
        unfinished.emplace_back(serial, side);
      }
    }
  }
  for (const auto& [serial, side] : unfinished) take_result(serial, side, {.failure = loss_of(node, side)});
}

// An agent can keep up its heartbeat while a measuring thread is stuck in a driver.
void RoundRunner::give_up_on_overdue() {
  for (const auto& entry : running_) {
    const Running& running = entry.second;
    if (!running.deadline.expired()) continue;
    const Side late = running.ends[index_of(Side::client)] ? Side::server : Side::client;
    fleet_.lose(end_of(running.position, late).node, "never finished a measurement");
  }
}

void RoundRunner::wait() {
  fleet_.turn(200ms);
  if (next_overdue_check_.expired()) {
    next_overdue_check_ = Deadline(1s);
    give_up_on_overdue();
  }
  for (const std::uint32_t node : std::exchange(lost_, {})) take_loss(node);
  if (fleet_.interrupted()) {
    for (const auto& entry : std::exchange(running_, {})) fail(entry.second.position, interruption());
  }
  progress_.show(fmt::format("round {}, measurements", rounds_), done_, outcomes_.size());
}

}  // namespace rdma_probe
