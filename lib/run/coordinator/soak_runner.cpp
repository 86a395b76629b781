#include "coordinator/soak_runner.hpp"

#include "base/units.hpp"
#include "report/figure_unit.hpp"

namespace rdma_probe::coordinator {
namespace {

// For a turn's flows to connect. One that takes longer starts late.
constexpr double first_lead_s = 0.2;
constexpr double lead_per_flow_s = 50e-6;
constexpr double later_lead_s = 1.5;
// A flow whose port is down fails at once.
constexpr double restart_delay_s = 0.1;
// For the last results. A flow that is still trying to connect is not waited for.
constexpr double last_results_s = 0.5;
constexpr double latency_s = 0.2;
// The judge clears a NIC with two good results.
constexpr std::size_t results_kept = 2;

}  // namespace

std::vector<Trial> SoakRunner::run(const plan::SoakPlan& plan) {
  const auto flows_of = [&](std::uint32_t turn) {
    return plan.flows_of(turn, [&](std::uint32_t node) { return fleet_.absence(node).has_value(); });
  };
  std::vector<plan::SoakFlow> first = flows_of(0);
  if (first.empty()) return {};
  const double extra_s = lead_per_flow_s * static_cast<double>(first.size());
  const double start_s = timeline::slot_at(dispatcher_.now_s() + first_lead_s + extra_s) * sample_s;
  const auto start_of = [&](std::uint32_t turn) {
    return timeline::slot_at(start_s + plan.duration_s() * turn / plan.turns()) * sample_s;
  };
  const double end_s = start_of(plan.turns());
  recorder_.begin_soak(start_s);
  begin_turn(std::move(first), start_s, start_of(1));
  for (std::uint32_t next = 1; !fleet_.interrupted() && dispatcher_.now_s() < end_s + last_results_s + extra_s;) {
    const double now_s = dispatcher_.now_s();
    // After a suspension, the turns that were missed are gone.
    for (; next < plan.turns() && now_s >= std::max(start_of(next) - later_lead_s - extra_s, start_of(next - 1));
         ++next) {
      if (now_s < start_of(next + 1)) begin_turn(flows_of(next), start_of(next), start_of(next + 1));
    }
    if (turns_.empty() && next == plan.turns()) break;
    dispatcher_.wait(50ms);
    handle_results_and_restarts();
    progress_.show([&] { return status(std::clamp(now_s - start_s, 0.0, plan.duration_s()), plan.duration_s()); });
  }
  ending_ = true;
  dispatcher_.abandon();
  handle_results_and_restarts();
  recorder_.end_soak(std::min(end_s, dispatcher_.now_s()));

  std::vector<Trial> trials;
  for (auto& entry : latest_) std::move(entry.second.begin(), entry.second.end(), std::back_inserter(trials));
  for (auto& entry : failures_) trials.push_back(std::move(entry.second));
  if (fleet_.interrupted()) trials.push_back({{}, {.failure = Failure{FailureKind::interrupted}}});
  return trials;
}

void SoakRunner::begin_turn(std::vector<plan::SoakFlow> flows, double start_s, double end_s) {
  Turn& turn = turns_.emplace_back(Turn{next_tag_, end_s});
  next_tag_ += 2 * flows.size();
  // The dispatcher keeps pointers into these two, so they must never grow past what is reserved.
  turn.flows.reserve(flows.size());
  turn.tracks.reserve(flows.size());
  for (plan::SoakFlow& planned : flows) {
    const Measurement& load = planned.load;
    const bool pulls = verb_of(load.test) == Verb::read;
    turn.tracks.push_back({.from = pulls ? load.server : load.client,
                           .to = pulls ? load.client : load.server,
                           .sender_flows = planned.sender_flows,
                           .receiver_flows = planned.receiver_flows,
                           .crosses_halves = planned.crosses_halves,
                           .first = timeline::slot_at(start_s)});
    // In the middle of the turn, and a node's NICs one after another.
    const double latency_start_s = start_s + (end_s - start_s) * (0.2 + 0.05 * (load.client.nic % 8));
    const Window window{start_s, end_s, planned.messages_in_flight};
    Flow& flow =
        turn.flows.emplace_back(Flow{std::move(planned), window, {latency_start_s, latency_start_s + latency_s}});
    const auto tag = static_cast<std::uint32_t>(turn.first_tag + 2 * (turn.flows.size() - 1));
    turn.unfinished += flow.planned.latency ? 2 : 1;
    start_load(tag);
    if (flow.planned.latency) {
      dispatcher_.start({.measurement = &*flow.planned.latency,
                         .outcome = &flow.latency_outcome,
                         .tag = tag + 1,
                         .window = &flow.latency_window});
    }
  }
}

SoakRunner::Turn& SoakRunner::turn_of(std::uint32_t tag) {
  return *std::find_if(turns_.begin(), turns_.end(),
                       [&](const Turn& turn) { return tag - turn.first_tag < 2 * turn.flows.size(); });
}

void SoakRunner::start_load(std::uint32_t tag) {
  Turn& turn = turn_of(tag);
  const std::size_t index = (tag - turn.first_tag) / 2;
  Flow& flow = turn.flows[index];
  dispatcher_.start({.measurement = &flow.planned.load,
                     .outcome = &flow.outcome,
                     .tag = tag,
                     .window = &flow.window,
                     .track = &turn.tracks[index],
                     .resumes_track = flow.broke});
}

void SoakRunner::handle_results_and_restarts() {
  for (; !restarts_.empty() && (ending_ || restarts_.front().at_s <= dispatcher_.now_s()); restarts_.pop_front()) {
    if (ending_) {
      --turn_of(restarts_.front().tag).unfinished;
    } else {
      start_load(restarts_.front().tag);
    }
  }
  for (const std::uint32_t tag : dispatcher_.take_finished()) take_result(tag);
  for (; !turns_.empty() && turns_.front().unfinished == 0; turns_.pop_front()) end_turn(turns_.front());
}

void SoakRunner::take_result(std::uint32_t tag) {
  Turn& turn = turn_of(tag);
  if (tag % 2 == 0) return take_load(turn, tag);
  --turn.unfinished;
  const Flow& flow = turn.flows[(tag - turn.first_tag) / 2];
  const Boxed<LatencyFigures>& latency_us = flow.latency_outcome.latency_us;
  if (!latency_us || dispatcher_.now_s() > turn.end_s) return;
  for (const NicRef nic : {flow.planned.load.client, flow.planned.load.server})
    recorder_.totals_of(nic).loaded_latency_us.add(latency_us->median);
}

// Only a failure of the link is a stall. A suspension, a lost agent or a lack of memory leaves a blind spot.
void SoakRunner::take_load(Turn& turn, std::uint32_t tag) {
  Flow& flow = turn.flows[(tag - turn.first_tag) / 2];
  timeline::FlowTrack& track = turn.tracks[(tag - turn.first_tag) / 2];
  const Measurement& load = flow.planned.load;
  const double now_s = dispatcher_.now_s();
  const Outcome& outcome = flow.outcome;
  const bool link_failed = outcome.failed_as(FailureKind::broken) || outcome.failed_as(FailureKind::unreachable);
  const bool stopped = outcome.failed_as(FailureKind::interrupted);
  if (stopped && !ending_ && !fleet_.interrupted()) flow.broke = false;
  flow.broke = flow.broke || link_failed;
  if (flow.broke && (link_failed || !outcome.bandwidth_gbps))
    track.extend_to(timeline::slot_at(std::min(now_s, turn.end_s)), 0);
  // The agents' watch on the ports cannot see what TCP resends.
  if (const auto resent = outcome.client.counters.find("retrans_pkts");
      resent != outcome.client.counters.end() && load.transport == Transport::tcp) {
    recorder_.totals_of(load.client).add_counters({*resent});
  }
  if (outcome.failure && !link_failed && !stopped)
    failures_.try_emplace(outcome.failure->side == Side::server ? load.server : load.client, Trial{load, outcome});
  const bool may_work_again = link_failed || stopped || (flow.broke && outcome.failed_as(FailureKind::setup));
  if (may_work_again && !ending_ && now_s + 2 * restart_delay_s < turn.end_s) {
    restarts_.push_back({now_s + restart_delay_s, tag});
  } else {
    --turn.unfinished;
  }
}

void SoakRunner::end_turn(Turn& turn) {
  recorder_.add_flows(turn.tracks);
  for (std::size_t index = 0; index < turn.flows.size(); ++index) {
    Flow& flow = turn.flows[index];
    const timeline::FlowTrack& track = turn.tracks[index];
    const bool observed = std::count(track.gbps.begin(), track.gbps.end(), timeline::unobserved) * 2 <
                          static_cast<std::ptrdiff_t>(track.gbps.size());
    if (flow.outcome.bandwidth_gbps && !flow.broke && !track.had_event && observed) keep(flow);
  }
}

void SoakRunner::keep(Flow& flow) {
  std::deque<Trial>& latest = latest_[flow.planned.load.client];
  if (latest.size() == results_kept) latest.pop_front();
  latest.push_back({std::move(flow.planned.load), std::move(flow.outcome)});
}

// From the last second that each flow of the current turn has reported.
std::string SoakRunner::status(double elapsed_s, double duration_s) const {
  constexpr std::size_t samples = 10;
  const timeline::Slot lately = timeline::slot_at(dispatcher_.now_s() - 1.5);
  double gbps = 0;
  std::size_t stalled = 0;
  for (const Turn& turn : turns_) {
    for (const timeline::FlowTrack& track : turn.tracks) {
      if (track.gbps.empty() || track.end() < lately) continue;
      const auto last = std::span(track.gbps).last(std::min(samples, track.gbps.size()));
      for (const float sample : last) gbps += std::max(sample, 0.0F) / static_cast<double>(last.size());
      stalled += std::all_of(last.begin(), last.end(), [](float sample) { return sample == 0; }) ? 1 : 0;
    }
    if (gbps > 0) break;
  }
  return fmt::format("soak: {:.0f} of {:.0f} s{}, {} stalled, {} events", elapsed_s, duration_s,
                     gbps > 0 ? fmt::format(", {} in all", report::rate_text(gbps)) : "", stalled,
                     recorder_.event_count());
}

}  // namespace rdma_probe::coordinator
