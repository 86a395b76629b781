#include "coordinator/round_runner.hpp"

#include <cmath>

#include "coordinator/reach_queue.hpp"
#include "node/rates.hpp"

namespace rdma_probe::coordinator {
namespace {

// In a wider round the coordinator's own messages take longer than connecting does.
constexpr std::size_t most_running_to_connect_ahead = 64;

enum class Phase { reach, sweep, latency, bandwidth };

Phase phase_of(const Measurement& measurement) {
  if (measurement.purpose == Purpose::reach) return Phase::reach;
  if (measurement.purpose == Purpose::path) return Phase::sweep;
  return is_latency(measurement.test) ? Phase::latency : Phase::bandwidth;
}

}  // namespace

std::vector<Outcome> RoundRunner::run(const Round& round) {
  round_ = &round;
  outcomes_.assign(round.measurements.size(), {});
  done_ = 0;
  ++rounds_;
  for (const Phase phase : {Phase::reach, Phase::sweep, Phase::latency, Phase::bandwidth}) {
    phase_.clear();
    for (std::size_t index = 0; index < round.measurements.size(); index += is_duplex(index) ? 2 : 1) {
      if (phase_of(round.measurements[index]) == phase) phase_.push_back(index);
    }
    states_.assign(phase_.size(), State::waiting);
    next_to_hold_ = 0;
    if (phase_.empty()) continue;
    if (phase == Phase::reach) {
      run_reach_checks();
    } else {
      run_scheduled(round.max_concurrent);
    }
  }
  return std::move(outcomes_);
}

// The planner may have dropped one of the two since. A measurement of a fixed duration is sampled one way at a time.
bool RoundRunner::is_duplex(std::size_t index) const {
  const std::vector<Measurement>& all = round_->measurements;
  return all[index].duplex && !settings_.agent.bench.duration_s && index + 1 < all.size() &&
         all[index + 1].client == all[index].server && all[index + 1].server == all[index].client;
}

Order RoundRunner::order_of(std::size_t position) {
  const std::size_t index = phase_[position];
  return {.measurement = &round_->measurements[index],
          .outcome = &outcomes_[index],
          .tag = static_cast<std::uint32_t>(position),
          .opposite = is_duplex(index) ? &outcomes_[index + 1] : nullptr};
}

template <class Queue, class Meanwhile>
void RoundRunner::run_queue(Queue& queue, const Meanwhile& meanwhile) {
  const auto finish = [&](std::size_t position) {
    queue.finish(position);
    done_ += is_duplex(phase_[position]) ? 2 : 1;
  };
  for (;;) {
    for (const std::size_t position : dispatcher_.take_finished()) {
      if (held_.erase(position) > 0) {
        states_[position] = State::failed_while_held;
      } else {
        finish(position);
      }
    }
    while (const auto position = queue.start_next()) {
      const State state = std::exchange(states_[*position], State::started);
      if (state == State::waiting) dispatcher_.start(order_of(*position));
      if (state == State::held) dispatcher_.release(held_.extract(*position).mapped());
      if (state == State::failed_while_held) finish(*position);
    }
    meanwhile();
    if (dispatcher_.has_finished()) continue;
    if (dispatcher_.running_count() == 0) return;
    dispatcher_.wait(200ms);
    progress_.show([&] { return fmt::format("round {}, measurements: {} of {}", rounds_, done_, outcomes_.size()); });
  }
}

void RoundRunner::run_reach_checks() {
  std::vector<ReachQueue::Ends> checks;
  checks.reserve(phase_.size());
  for (std::size_t position = 0; position < phase_.size(); ++position)
    checks.push_back({measurement(position).client.node, measurement(position).server.node});
  ReachQueue queue(std::move(checks), nodes_.size());
  run_queue(queue, [] {});
}

void RoundRunner::run_scheduled(std::optional<std::uint32_t> max_concurrent) {
  std::vector<Schedule::Need> needs;
  needs.reserve(phase_.size());
  for (std::size_t position = 0; position < phase_.size(); ++position) {
    const Measurement& planned = measurement(position);
    const bool server_works = settings_.agent.bench.server_is_busy(planned.test) || is_duplex(phase_[position]);
    needs.push_back({.client = scheduled_as(planned.client),
                     .server = scheduled_as(planned.server),
                     .client_parts = core_parts(planned, planned.client),
                     .server_parts = server_works ? core_parts(planned, planned.server) : std::uint8_t{0},
                     .whole_nodes = planned.retest,
                     .at_once = planned.shares_nic});
  }
  std::vector<std::uint32_t> cores;
  cores.reserve(nodes_.size());
  for (const Inventory& node : nodes_) cores.push_back(node.cores);
  Schedule schedule(std::move(needs), std::move(cores), max_concurrent);
  run_queue(schedule, [&] { hold_next(schedule); });
}

// A card that moves large messages by itself needs the core only to top up its queue, so several can take turns on one.
std::uint8_t RoundRunner::core_parts(const Measurement& planned, NicRef end) const {
  constexpr std::uint64_t large_message_bytes = 32 << 10;
  constexpr double messages_per_core_s = 6.5e6;  // posted in batches, with the switches between NICs
  const Nic& nic = nic_of(end);
  if (is_latency(planned.test) || planned.is_check() || planned.size_bytes < large_message_bytes || !nic.is_rdma() ||
      nic.verbs_on_cpu() || !nic.rate_gbps || settings_.plan.hand_tuned || settings_.agent.bench.verify ||
      settings_.plan.gpu_memory || planned.purpose == Purpose::gpu_path) {
    return Schedule::whole_core;
  }
  const double messages_per_s = *nic.rate_gbps * 1e9 / 8 / static_cast<double>(planned.size_bytes);
  const double parts = std::ceil(messages_per_s / messages_per_core_s * Schedule::whole_core);
  return static_cast<std::uint8_t>(std::clamp<double>(parts, 1, Schedule::whole_core));
}

// Connecting queue pairs takes a card milliseconds and sends nothing. TCP and rdma_cm would send packets into the
// running measurement, and so would a check of the data.
bool RoundRunner::can_connect_ahead(const Measurement& planned) const {
  const bench::BenchSettings& bench = settings_.agent.bench;
  const bool brief = !bench.duration_s && !bench.iterations && !bench.warmup_s && !bench.warmup_messages;
  return brief && planned.transport != Transport::tcp && !bench.link.rdma_cm &&
         nic_of(planned.client).kind != NicKind::iwarp && !nic_of(planned.client).verbs_on_cpu() && !bench.verify &&
         !settings_.plan.gpu_memory && planned.purpose != Purpose::gpu_path && !planned.is_check() && !planned.retest;
}

// One for each that is running, where that takes no core from it.
void RoundRunner::hold_next(const Schedule& schedule) {
  for (; next_to_hold_ < phase_.size(); ++next_to_hold_) {
    if (states_[next_to_hold_] != State::waiting) continue;
    const Measurement& planned = measurement(next_to_hold_);
    const std::size_t running = dispatcher_.running_count() - std::min(held_.size(), dispatcher_.running_count());
    if (held_.size() >= running || running > most_running_to_connect_ahead || !can_connect_ahead(planned) ||
        !schedule.has_idle_core(planned.client.node) || !schedule.has_idle_core(planned.server.node)) {
      return;
    }
    Order order = order_of(next_to_hold_);
    order.held = true;
    states_[next_to_hold_] = State::held;
    held_[next_to_hold_] = dispatcher_.start(order);
  }
}

// NICs that share a PCIe link which cannot carry them all take turns, as if they were one.
NicRef RoundRunner::scheduled_as(NicRef nic) {
  sharing_groups_.resize(nodes_.size());
  std::vector<std::uint32_t>& groups = sharing_groups_[nic.node];
  if (groups.empty()) groups = node::pcie_sharing_groups(nodes_[nic.node]);
  return nic.nic < groups.size() ? NicRef{nic.node, groups[nic.nic]} : nic;
}

}  // namespace rdma_probe::coordinator
