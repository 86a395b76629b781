#include "timeline/recorder.hpp"

#include <algorithm>
#include <cmath>

namespace rdma_probe::timeline {
namespace {

// Of the time that a flow usually takes for one step. A shorter silence can come from messages that complete together.
constexpr double steps_in_a_dip = 6;

double to_hundredths(double seconds) { return std::round(seconds * 100) / 100; }

}  // namespace

void Recorder::History::add(double gbps) { latest_[count_++ % latest_.size()] = static_cast<float>(gbps); }

// The middle one of three, so that neither one bad flow nor one lucky flow moves it.
double Recorder::History::gbps() const {
  const auto [one, two, three] = latest_;
  return count_ < latest_.size() ? std::max(one, two)
                                 : std::max(std::min(one, two), std::min(std::max(one, two), three));
}

Recorder::Recorder(RunRecord& evidence) : evidence_(evidence), timeline_(evidence.timeline), first_nics_(1) {
  for (const Inventory& node : evidence.nodes) first_nics_.push_back(first_nics_.back() + node.nics.size());
  timeline_.started_at_unix_ms = std::chrono::system_clock::now().time_since_epoch() / 1ms;
  if (evidence.settings.soak) totals_.resize(first_nics_.back());
}

PortName Recorder::name_of(NicRef nic) const {
  const Inventory& node = evidence_.nodes[nic.node];
  return {node.name, node.nics[nic.nic].nic.name, node.nics[nic.nic].nic.port};
}

Event& Recorder::add_event(EventKind kind, NicRef nic, double at_s, double for_s) {
  PortName name = name_of(nic);
  return timeline_.events.emplace_back(
      Event{std::string(base::name_of(kind)), at_s, for_s, std::move(name.node), std::move(name.device), name.port});
}

void Recorder::add_flow_event(EventKind kind, FlowTrack& track, Slot first, Slot count, double share) {
  Event& event = add_event(kind, track.from, first * sample_s, count * sample_s);
  event.peer = name_of(track.to);
  event.share = std::round(share * 1000) / 1000;
  event.sender_flows = track.sender_flows;
  event.receiver_flows = track.receiver_flows;
  if (track.busy) event.busy = true;
  track.had_event = true;
}

// A flow is held against itself. Only a far deeper fall is held against its NICs' earlier flows too, because those
// took other paths. Flows that share a NIC come and go in their shares, so they too must fall that far.
void Recorder::find_events(FlowTrack& track, double mean_gbps, double usual_gbps) {
  const Policy& policy = evidence_.policy;
  const bool shares = track.sender_flows > 1 || track.receiver_flows > 1;
  const double earlier_gbps = track.is_latency
                                  ? 0
                                  : std::min(histories_[sending_line(track)].gbps() / track.sender_flows,
                                             histories_[receiving_line(track)].gbps() / track.receiver_flows);
  const double own_share = track.is_latency ? 1e-9 : shares ? policy.starved_share : policy.dip_share;
  // A flow that gets nothing at all has stalled, whatever it should have reached.
  const double limit_gbps = std::max({own_share * usual_gbps, policy.starved_share * earlier_gbps, 1e-18});
  const double level_gbps = std::max(usual_gbps < limit_gbps ? earlier_gbps : usual_gbps, limit_gbps);
  const Slot least_slots = std::max(slot_at(policy.least_dip_s),
                                    usual_gbps + earlier_gbps > 0 ? track.slots_for(steps_in_a_dip, level_gbps) : 1);
  const double others_gbps =
      (loads_[receiving_line(track)].gbps - mean_gbps) / std::max(track.receiver_flows - 1.0, 1.0);
  const double even_gbps = std::min(others_gbps, loads_[receiving_line(track)].gbps / track.receiver_flows);
  if (mean_gbps > 0 && usual_gbps < policy.starved_share * even_gbps &&
      track.gbps.size() >= track.slots_for(steps_in_a_dip, even_gbps)) {
    return add_flow_event(EventKind::starved, track, track.first, track.gbps.size(), mean_gbps / even_gbps);
  }
  for (const Dip& dip : track.dips(limit_gbps, level_gbps, least_slots)) {
    add_flow_event(dip.stall ? EventKind::stall : EventKind::dip, track, dip.first, dip.count,
                   dip.mean_gbps / level_gbps);
  }
}

// Where one of a NIC's flows was not observed, neither was their sum.
void Recorder::add_load(std::size_t line, Load& load) {
  const FlowTrack& first = *load.tracks.front();
  std::vector<float> sum;
  for (const FlowTrack* track : std::span(load.tracks).subspan(1)) {
    if (sum.empty()) sum = first.gbps;
    for (std::size_t index = 0; index < sum.size(); ++index) {
      const std::size_t theirs = first.first + index - track->first;
      const float gbps = theirs < track->gbps.size() ? track->gbps[theirs] : unobserved;
      sum[index] = gbps < 0 || sum[index] < 0 ? unobserved : sum[index] + gbps;
    }
  }
  bins_->add(line, first.first, sum.empty() ? first.gbps : sum);
  // A NIC that sends into an incast is held back by its receiver.
  const std::size_t most_flows = std::max(first.sender_flows, first.receiver_flows);
  histories_[line].add(load.usual_gbps * static_cast<double>(most_flows) / static_cast<double>(load.tracks.size()));
  if (soaking_) {
    NicTotals& totals = totals_[line / 2];
    totals.took_part = true;
    (line % 2 == 0 ? totals.send_gbps : totals.receive_gbps).add(load.gbps, static_cast<double>(first.gbps.size()));
  }
  load.tracks.clear();
  load.gbps = load.usual_gbps = 0;
}

void Recorder::add_flows(std::span<FlowTrack> tracks) {
  if (!bins_) {
    bins_.emplace(2 * first_nics_.back());
    histories_.resize(2 * first_nics_.back());
    loads_.resize(2 * first_nics_.back());
  }
  struct Levels {
    FlowTrack* track;
    double mean_gbps;
    double usual_gbps;
  };
  std::vector<Levels> observed;
  observed.reserve(tracks.size());
  for (FlowTrack& track : tracks) {
    const std::optional<double> mean_gbps = track.mean_gbps();
    if (!mean_gbps) continue;
    const Levels& levels = observed.emplace_back(Levels{&track, *mean_gbps, track.usual_gbps().value_or(0)});
    if (track.is_latency) continue;
    for (const std::size_t line : {sending_line(track), receiving_line(track)}) {
      loads_[line].tracks.push_back(&track);
      loads_[line].gbps += levels.mean_gbps;
      loads_[line].usual_gbps += levels.usual_gbps;
    }
  }
  double crossing_gbps = 0;
  for (const auto& [track, mean_gbps, usual_gbps] : observed) {
    find_events(*track, mean_gbps, usual_gbps);
    crossing_gbps += track->crosses_halves ? mean_gbps : 0;
    const double all_gbps = loads_[receiving_line(*track)].gbps;
    if (soaking_ && track->receiver_flows > 1 && all_gbps > 0) totals_of(track->from).share.add(mean_gbps / all_gbps);
  }
  if (crossing_gbps > 0) bisection_gbps_.add(crossing_gbps / 2, static_cast<double>(tracks.front().gbps.size()));
  if (soaking_ && !observed.empty()) ++timeline_.soak->turns;
  for (const Levels& levels : observed) {
    for (const std::size_t line : {sending_line(*levels.track), receiving_line(*levels.track)}) {
      if (!loads_[line].tracks.empty()) add_load(line, loads_[line]);
    }
  }
}

// Counters that go on moving make one event.
void Recorder::add_errors(NicRef nic, const PortNews& news, double now_s) {
  const std::pair<const std::string, std::uint64_t>* most = nullptr;
  for (const auto& counter : news.counters) {
    const bool is_error = node::counter_meaning(counter.first).kind == node::CounterClass::error;
    if (is_error && (most == nullptr || counter.second > most->second)) most = &counter;
  }
  if (most == nullptr) return;
  const auto last = last_errors_.find(index_of(nic));
  Event* event = last == last_errors_.end() ? nullptr : &timeline_.events[last->second];
  if (event == nullptr || now_s - (event->at_s + event->for_s) > 3 * news.span_s) {
    last_errors_[index_of(nic)] = timeline_.events.size();
    event = &add_event(EventKind::errors, nic, now_s - news.span_s, 0);
    event->counter = most->first;
  }
  event->for_s = now_s - event->at_s;
  const auto moved = news.counters.find(event->counter.value_or(""));
  if (moved != news.counters.end()) event->count = event->count.value_or(0) + moved->second;
}

// The change came at some time since the agent last looked.
void Recorder::add_port_news(std::uint32_t node, const PortNews& news, double now_s) {
  const NicRef nic{node, news.nic};
  const double changed_s = now_s - news.span_s / 2;
  if (news.went_down && !open_link_downs_.contains(index_of(nic))) {
    if (news.is_down) open_link_downs_[index_of(nic)] = timeline_.events.size();
    add_event(EventKind::link_down, nic, news.is_down ? changed_s : now_s - news.span_s, news.span_s);
  } else if (const auto open = open_link_downs_.find(index_of(nic)); open != open_link_downs_.end() && !news.is_down) {
    Event& event = timeline_.events[open->second];
    event.for_s = changed_s - event.at_s;
    open_link_downs_.erase(open);
  }
  if (!soaking_) return;
  totals_of(nic).add_counters(news.counters);
  add_errors(nic, news, now_s);
}

void Recorder::begin_soak(double start_s) {
  soak_start_s_ = start_s;
  soaking_ = true;
  const SoakPattern pattern = evidence_.settings.soak.value_or(SoakSettings{}).pattern;
  timeline_.soak = Soak{std::string(base::name_of(pattern))};
  for (const Trial& trial : evidence_.trials) {
    if (!trial.outcome.latency_us) continue;
    for (const NicRef nic : {trial.measurement.client, trial.measurement.server})
      totals_of(nic).idle_latency_us.add(trial.outcome.latency_us->median);
  }
}

void Recorder::end_soak(double end_s) {
  soaking_ = false;
  Soak& soak = timeline_.soak.value();
  soak.duration_s = to_hundredths(std::max(end_s - soak_start_s_.value_or(0), 0.0));
  soak.bisection_gbps = bisection_gbps_.value();
  for (std::uint32_t node = 0; node < evidence_.nodes.size(); ++node) {
    for (std::uint32_t nic = 0; nic < evidence_.nodes[node].nics.size(); ++nic) {
      if (totals_of({node, nic}).took_part) soak.nics.push_back(totals_of({node, nic}).summary(name_of({node, nic})));
    }
  }
}

void Recorder::finish(double now_s) {
  for (const auto& open : open_link_downs_) {
    Event& event = timeline_.events[open.second];
    event.for_s = now_s - event.at_s;
    event.still_down = true;
  }
  for (std::uint32_t node = 0; bins_ && node < evidence_.nodes.size(); ++node) {
    for (std::uint32_t nic = 0; nic < evidence_.nodes[node].nics.size(); ++nic) {
      const PortName name = name_of({node, nic});
      const std::size_t line = 2 * index_of({node, nic});
      bins_->append_series(line, {name.node, name.device, name.port, "send"}, timeline_.series);
      bins_->append_series(line + 1, {name.node, name.device, name.port, "receive"}, timeline_.series);
    }
  }
  const double origin_s = soak_start_s_.value_or(0);
  for (RateSeries& series : timeline_.series) {
    series.start_s = to_hundredths(series.start_s - origin_s);
    series.interval_s = to_hundredths(series.interval_s);
  }
  for (Event& event : timeline_.events) {
    event.at_s = to_hundredths(event.at_s - origin_s);
    event.for_s = to_hundredths(event.for_s);
  }
  std::stable_sort(timeline_.events.begin(), timeline_.events.end(), [](auto& a, auto& b) { return a.at_s < b.at_s; });
  timeline_.started_at_unix_ms = timeline_.started_at_unix_ms.value_or(0) + std::llround(origin_s * 1000);
  if (!soak_start_s_) return;
  for (Trial& trial : evidence_.trials) {
    if (trial.outcome.at_s) *trial.outcome.at_s -= origin_s;
    if (trial.outcome.worst_interval) trial.outcome.worst_interval->at_s -= origin_s;
  }
}

}  // namespace rdma_probe::timeline
