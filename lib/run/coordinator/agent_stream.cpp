#include "coordinator/agent_stream.hpp"

namespace rdma_probe::coordinator {
namespace {

// With more under way, the coordinator's own messages take longer than connecting does.
constexpr std::size_t most_running_to_connect_ahead = 64;
constexpr double longest_wait_s = 0.2;

}  // namespace

// A measurement of a fixed duration is sampled one way at a time.
void AgentStream::submit(Planned planned) {
  if (planned.measurement.duplex && settings_.agent.bench.duration_s) {
    planned.measurement.duplex = false;
    submit(planned);
    std::swap(planned.measurement.server, planned.measurement.client);
  }
  planned_count_ += planned.measurement.engine() != Engine::reach ? 1 : 0;
  schedule_.add(std::move(planned));
}

bool AgentStream::collect(std::vector<Trial>& trials) {
  if (schedule_.empty()) return false;
  std::optional<double> lull_ends_s;
  for (;;) {
    const std::size_t known = trials.size();
    start_all_that_may(trials);
    const double now_s = dispatcher_.now_s();
    if (trials.size() > known) lull_ends_s = now_s + plan::lull_s(trials.size());
    if (lull_ends_s && (begun_.empty() || now_s >= *lull_ends_s)) return true;
    const double until_s =
        std::min({now_s + longest_wait_s, lull_ends_s.value_or(INFINITY), schedule_.next_due_s().value_or(INFINITY)});
    dispatcher_.wait(from_seconds(std::max(until_s - now_s, 1e-3)));
    progress_.show([&] { return fmt::format("measurements: {} of {}", ended_count_, planned_count_); });
  }
}

void AgentStream::start_all_that_may(std::vector<Trial>& trials) {
  do {
    for (const Schedule::Id id : dispatcher_.take_finished()) {
      Begun& begun = begun_.at(id);
      if (--begun.unfinished == 0 && !begun.held) end(id, trials);
    }
    while (const auto id = schedule_.start_next(dispatcher_.interrupted() ? INFINITY : dispatcher_.now_s())) {
      last_started_ = schedule_[*id].measurement.engine();
      const auto known = begun_.find(*id);
      if (known == begun_.end()) {
        begin(*id, false);
        continue;
      }
      const Dispatcher::Id held = std::exchange(known->second.held, std::nullopt).value_or(0);
      --held_count_;
      known->second.unfinished > 0 ? dispatcher_.release(held) : end(*id, trials);
    }
    hold_next();
  } while (dispatcher_.has_finished());
}

void AgentStream::begin(Schedule::Id id, bool held) {
  Begun& begun = begun_[id];
  std::vector<Measurement> all = schedule_[id].measurements();
  begun.trials.reserve(all.size());
  for (Measurement& made : all) begun.trials.push_back({std::move(made)});
  const bool duplex = schedule_[id].measurement.duplex;
  begun.unfinished = duplex ? 1 : all.size();
  held_count_ += held ? 1 : 0;
  for (Trial& trial : std::span(begun.trials).first(begun.unfinished)) {
    const Dispatcher::Id started = dispatcher_.start({.measurement = &trial.measurement,
                                                      .outcome = &trial.outcome,
                                                      .tag = id,
                                                      .held = held,
                                                      .opposite = duplex ? &begun.trials.back().outcome : nullptr});
    if (held) begun.held = started;
  }
}

void AgentStream::end(Schedule::Id id, std::vector<Trial>& trials) {
  auto ended = begun_.extract(id);
  std::move(ended.mapped().trials.begin(), ended.mapped().trials.end(), std::back_inserter(trials));
  ended_count_ += schedule_[id].measurement.engine() != Engine::reach ? 1 : 0;
  schedule_.finish(id);
}

// Connecting queue pairs takes a card milliseconds and sends nothing. TCP and rdma_cm would send packets into the
// running measurement, and so would a check of the data.
bool AgentStream::can_connect_ahead(const Measurement& planned) const {
  const bench::BenchSettings& bench = settings_.agent.bench;
  const Nic& nic = nodes_[planned.client.node].nics[planned.client.nic].nic;
  const bool brief = !bench.duration_s && !bench.iterations && !bench.warmup_s && !bench.warmup_messages;
  return brief && planned.transport != Transport::tcp && !bench.link.rdma_cm && nic.kind != NicKind::iwarp &&
         !nic.verbs_on_cpu() && !bench.verify && !settings_.plan.gpu_memory && planned.purpose != Purpose::gpu_path &&
         !planned.is_check() && !planned.retest && !planned.shares_nic;
}

// One for each that is running, where that takes no core from it.
void AgentStream::hold_next() {
  for (; next_to_hold_ < schedule_.next_id(); ++next_to_hold_) {
    if (!schedule_.is_waiting(next_to_hold_)) continue;
    const Measurement& planned = schedule_[next_to_hold_].measurement;
    const std::size_t running = begun_.size() - held_count_;
    if (held_count_ >= running || running > most_running_to_connect_ahead || planned.engine() != last_started_ ||
        !can_connect_ahead(planned) || !schedule_.has_idle_core(planned.client.node) ||
        !schedule_.has_idle_core(planned.server.node)) {
      return;
    }
    begin(next_to_hold_, true);
  }
}

}  // namespace rdma_probe::coordinator
