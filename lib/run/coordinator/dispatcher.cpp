#include "coordinator/dispatcher.hpp"

#include "bench/end.hpp"
#include "coordinator/foreign_traffic.hpp"
#include "coordinator/merge_ends.hpp"

namespace rdma_probe::coordinator {
namespace {

// With more under way, a server is started together with its client's first message. That saves a third of the writes,
// which are then the coordinator's main cost, and costs each measurement one end's set-up time.
constexpr std::size_t most_started_at_both_ends = 64;

// A job that is time-sliced may never run for as long as one measurement.
constexpr std::uint8_t most_attempts = 4;
// For the ends of an overdue measurement to stop when told to.
constexpr Duration stop_limit = 3s;
// A long measurement is recorded a minute at a time.
constexpr std::size_t most_samples_kept = 600;

Outcome interruption(const char* reason = "the run was interrupted") {
  return {.failure = Failure{FailureKind::interrupted, std::nullopt, reason}};
}

}  // namespace

Dispatcher::Dispatcher(Fleet& fleet, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
                       timeline::Recorder& recorder)
    : fleet_(fleet), nodes_(nodes), settings_(settings), recorder_(recorder) {
  fleet_.on_frame = [this](std::uint32_t node, const protocol::Frame& frame) { take_frame_from(node, frame); };
  fleet_.on_loss = [this] { node_lost_ = true; };
}

Dispatcher::~Dispatcher() {
  fleet_.on_frame = nullptr;
  fleet_.on_loss = nullptr;
}

Failure Dispatcher::loss_of(std::uint32_t node, Side side) const {
  return {FailureKind::agent_lost, side, fleet_.absence(node).value_or(Absence{}).reason};
}

void Dispatcher::finish(Id id, Outcome outcome) {
  Running& running = running_[id];
  if (!outcome.at_s) outcome.at_s = now_s();
  if (running.order.opposite != nullptr && outcome.failure) *running.order.opposite = seen_from_other_end(outcome);
  *running.order.outcome = std::move(outcome);
  finished_.push_back(running.order.tag);
  running.active = false;
  running.tracks.reset();
  --running_count_;
  if (running.reported) free_ids_.push_back(id);
}

// A task's number is twice its order's id, plus its side.
void Dispatcher::send(Id id, Side side, protocol::FrameType type, std::string_view payload) {
  fleet_.send(running_[id].end(side).node, type, id * 2 + static_cast<std::uint32_t>(side), payload);
}

Dispatcher::Id Dispatcher::start(const Order& order) {
  if (free_ids_.empty()) {
    free_ids_.push_back(running_.size());
    running_.emplace_back();
  }
  const Id id = free_ids_.back();
  free_ids_.pop_back();
  running_[id] = {.order = order, .active = true};
  ++running_count_;
  begin(id);
  return id;
}

Duration Dispatcher::due_time(const Running& running) const {
  return fleet_.run_time() +
         bench::longest_measurement(settings_.agent.bench, running.measurement().size_bytes, running.measurement().qps);
}

void Dispatcher::begin(Id id) {
  Running& running = running_[id];
  const auto fail = [&](Outcome outcome) {
    running.reported = Side::client;
    finish(id, std::move(outcome));
  };
  if (fleet_.interrupted()) return fail(interruption());
  for (const Side side : both_sides) {
    if (fleet_.absence(running.end(side).node)) return fail({.failure = loss_of(running.end(side).node, side)});
  }
  const Nic& server = nic_of(running.measurement().server);
  const Nic& client = nic_of(running.measurement().client);
  const node::AddressWishes wishes{settings_.plan.gid_index, settings_.plan.netdevs};
  const auto addresses = node::choose_addresses(server, client, wishes);
  if (!addresses) {
    return fail({.failure = Failure{FailureKind::unreachable, std::nullopt,
                                    node::explain_no_address_pair(server, client, wishes)}});
  }
  running.due = due_time(running);
  running.addresses = *addresses;
  running.resumptions = resumptions(running);
  running.sent_s = running.started_s = now_s();
  // The samples of both ends are timed from the arrival of their tasks.
  running.server_started = running_count_ <= most_started_at_both_ends || running.order.held ||
                           (settings_.agent.bench.duration_s && !running.measurement().is_check());
  if (running.server_started) start_end(id, Side::server);
  start_end(id, Side::client);
}

void Dispatcher::release(Id id) {
  Running& running = running_[id];
  running.order.held = false;
  running.due = due_time(running);
  running.started_s = now_s();
  for (const Side side : both_sides) send(id, side, protocol::FrameType::release);
}

void Dispatcher::start_end(Id id, Side side) {
  const Running& running = running_[id];
  const Measurement& planned = running.measurement();
  const bool shares_core = planned.client.node == planned.server.node && nodes_[planned.client.node].cores < 2 &&
                           (settings_.agent.bench.server_is_busy(planned.test) || running.order.opposite != nullptr);
  protocol::Task task{.side = side,
                      .test = planned.test,
                      .transport = planned.transport,
                      .purpose = planned.purpose,
                      .nic = running.end(side).nic,
                      .address = side == Side::client ? running.addresses.client : running.addresses.server,
                      .qps = planned.qps,
                      .size_bytes = planned.size_bytes,
                      .shares_core = shares_core,
                      .retest = planned.retest,
                      .shares_nic = planned.shares_nic,
                      .client_listens = planned.client_listens,
                      .quick = planned.quick && !planned.retest,
                      .counts_losses = planned.counts_losses,
                      .duplex = running.order.opposite != nullptr,
                      .held = running.order.held,
                      .finds_leaf = planned.finds_leaf,
                      .limit_gbps = planned.limit_gbps,
                      .sweep = planned.sweep,
                      .flows = planned.flows};
  if (const Window* window = running.order.window)
    task.window = {window->start_s - now_s(), window->end_s - now_s(), window->messages_in_flight};
  send(id, side, protocol::FrameType::start, encode(task));
}

void Dispatcher::tell_other_end(Id id, Side side, protocol::FrameType type, std::string_view payload) {
  if (!std::exchange(running_[id].server_started, true)) start_end(id, Side::server);
  send(id, other_side(side), type, payload);
}

void Dispatcher::take_frame_from(std::uint32_t node, const protocol::Frame& frame) {
  if (frame.type == protocol::FrameType::port_news) {
    const auto news = decode<PortNews>(frame.payload);
    if (news.nic >= nodes_[node].nics.size()) throw DecodeError();
    return recorder_.add_port_news(node, news, now_s());
  }
  const Id id = frame.task / 2;
  const auto side = static_cast<Side>(frame.task % 2);
  if (id >= running_.size() || !running_[id].active || running_[id].reported == side) return;
  if (running_[id].end(side).node != node) throw DecodeError();
  if (frame.type == protocol::FrameType::relay) {
    tell_other_end(id, side, protocol::FrameType::relay, frame.payload);
  } else if (frame.type == protocol::FrameType::samples) {
    take_samples(running_[id], side, decode<Samples>(frame.payload));
  } else if (frame.type == protocol::FrameType::result) {
    take_result(id, side, decode<Outcome>(frame.payload));
  }
}

// Once the job has been suspended, one end's silence may be the other's absence.
void Dispatcher::take_samples(Running& running, Side side, const Samples& samples) {
  const double start_s = running.sent_s + samples.start_s;
  if (start_s > now_s() + 60) throw DecodeError();
  const Measurement& planned = running.measurement();
  if (resumptions(running) != running.resumptions || planned.shares_nic) return;
  if (timeline::FlowTrack* track = running.order.track)
    return track->add(start_s, samples, running.order.resumes_track ? 0 : timeline::unobserved);
  if (!running.tracks) running.tracks = std::make_unique<Tracks>();
  std::optional<timeline::FlowTrack>& track = (*running.tracks)[static_cast<std::size_t>(side)];
  if (!track) {
    const Side sender = verb_of(planned.test) == Verb::read ? other_side(side) : side;
    track = {.from = running.end(sender),
             .to = running.end(other_side(sender)),
             .is_latency = is_latency(planned.test),
             .first = timeline::slot_at(start_s)};
  }
  track->add(start_s, samples);
  if (track->gbps.size() >= most_samples_kept) record_tracks(running, false);
}

void Dispatcher::record_tracks(Running& running, bool busy) {
  for (std::optional<timeline::FlowTrack>& track : *running.tracks) {
    if (!track) continue;
    track->busy = busy;
    const std::optional<WorstInterval> worst = track->worst_interval();
    if (worst && (!running.worst_interval || worst->gbps < running.worst_interval->gbps))
      running.worst_interval = worst;
    recorder_.add_flows({&*track, 1});
  }
  running.tracks.reset();
}

void Dispatcher::take_result(Id id, Side side, Outcome outcome) {
  Running& running = running_[id];
  Outcome& waiting = *running.order.outcome;
  outcome.at_s = outcome.at_s ? std::max(running.started_s, *outcome.at_s + now_s()) : running.started_s;
  if (!running.reported) {
    running.reported = side;
    waiting = std::move(outcome);
    return tell_other_end(id, side, protocol::FrameType::stop);
  }
  Outcome& client = side == Side::client ? outcome : waiting;
  Outcome& server = side == Side::client ? waiting : outcome;
  client.client.address = running.addresses.client;
  server.server.address = running.addresses.server;
  const Measurement& planned = running.measurement();
  Outcome* opposite = running.order.opposite;
  if (opposite != nullptr) *opposite = server;
  const bool both_ways = !planned.is_check() && settings_.agent.bench.both_ways(planned.test);
  Outcome merged = merge_ends(std::move(client), std::move(server),
                              opposite != nullptr ? Figures::each_way
                              : both_ways         ? Figures::summed
                                                  : Figures::clients);
  // A soak's ports carry several of our own flows.
  if (running.order.window == nullptr)
    note_foreign_traffic(planned, nic_of(planned.server), nic_of(planned.client), merged);
  if (opposite != nullptr && !merged.failure) split_duplex(merged, *opposite);
  conclude(id, std::move(merged));
}

std::uint32_t Dispatcher::resumptions(const Running& running) const {
  return fleet_.resumptions(running.measurement().client.node) + fleet_.resumptions(running.measurement().server.node);
}

// While one end is stopped the other's clock runs on, so neither a figure nor a failure says anything about the link.
void Dispatcher::conclude(Id id, Outcome outcome) {
  Running& running = running_[id];
  const bool lost_agent = outcome.failure && outcome.failure->kind == FailureKind::agent_lost && outcome.failure->side;
  if (lost_agent) return finish(id, std::move(outcome));
  if (resumptions(running) == running.resumptions) {
    if (running.overdue && outcome.failure) return finish(id, interruption("the measurement did not finish in time"));
    if (running.tracks) record_tracks(running, may_have_been_held_back(outcome, settings_.policy));
    if (!outcome.failure) outcome.worst_interval = running.worst_interval;
    return finish(id, std::move(outcome));
  }
  if (running.attempt == most_attempts || running.order.window != nullptr)
    return finish(id, interruption("the job was suspended during every attempt"));
  running = {.order = running.order, .attempt = static_cast<std::uint8_t>(running.attempt + 1), .active = true};
  begin(id);
}

void Dispatcher::take_losses() {
  for (Id id = 0; id < running_.size(); ++id) {
    for (const Side side : both_sides) {
      const Running& running = running_[id];
      if (!running.active || running.reported == side) continue;
      const std::uint32_t node = running.end(side).node;
      if (fleet_.absence(node)) take_result(id, side, {.failure = loss_of(node, side)});
    }
  }
}

// An agent can keep up its heartbeat while a measuring thread is stuck in a driver. The other end is then waiting for
// it, so both are told to stop, and the one that does not is the one that hung.
void Dispatcher::give_up_on_overdue() {
  const Duration now = fleet_.run_time();
  for (Id id = 0; id < running_.size(); ++id) {
    Running& running = running_[id];
    // A held measurement waits for another, so its time begins when it is released.
    if (!running.active || running.order.held || now < running.due) continue;
    for (const Side side : both_sides) {
      if (running.reported == side || (side == Side::server && !running.server_started)) continue;
      if (running.overdue) {
        fleet_.lose(running.end(side).node, "never finished a measurement");
      } else {
        send(id, side, protocol::FrameType::stop);
      }
    }
    running.overdue = true;
    running.due = now + stop_limit;
  }
}

void Dispatcher::abandon() {
  for (Id id = 0; id < running_.size(); ++id) {
    Running& running = running_[id];
    if (!running.active) continue;
    for (const Side side : both_sides) send(id, side, protocol::FrameType::stop);
    if (running.tracks && resumptions(running) == running.resumptions) record_tracks(running, false);
    running.reported.reset();
    finish(id, interruption());
  }
}

void Dispatcher::wait(Duration limit) {
  fleet_.turn(limit);
  if (next_overdue_check_.expired()) {
    next_overdue_check_ = Deadline(1s);
    give_up_on_overdue();
  }
  if (std::exchange(node_lost_, false)) take_losses();
  if (fleet_.interrupted()) abandon();
}

}  // namespace rdma_probe::coordinator
