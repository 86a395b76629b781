#include "transport/verbs_link.hpp"

#include <poll.h>

#include "base/units.hpp"
#include "transport/completion_error.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

constexpr std::uint32_t max_signal_bytes = 4;

// Receives that credits and fences may take, beyond those that data is allowed.
std::uint32_t data_receives(const QpInfo& receiver) {
  return std::max(receiver.receive_depth, signal_reserve + 2) - signal_reserve;
}
std::uint32_t credit_step(const QpInfo& receiver) { return data_receives(receiver) / 2; }

// `start` begins one request, and `finish` gives it its data.
template <class Start, class Finish>
int post_batch(ibv_qp_ex* pair, const ibv_send_wr& last, std::uint32_t count, Start start, Finish finish) {
  ibv_wr_start(pair);
  pair->wr_id = 0;
  pair->wr_flags = last.send_flags & IBV_SEND_INLINE;  // Soft-RoCE does not infer it from the data's setter
  for (; count > 1; --count) {
    start();
    finish();
  }
  pair->wr_id = last.wr_id;
  pair->wr_flags = last.send_flags;
  start();
  finish();
  return ibv_wr_complete(pair);
}

// Chooses the operation once for the batch, so that the loop over its requests has no branch.
template <class Post>
int with_operation(ibv_qp_ex* pair, const ibv_send_wr& request, Post post) {
  const auto rdma = request.wr.rdma;
  const auto atomic = request.wr.atomic;
  switch (request.opcode) {
    case IBV_WR_RDMA_WRITE:
      return post([=] { ibv_wr_rdma_write(pair, rdma.rkey, rdma.remote_addr); });
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return post([=] { ibv_wr_rdma_write_imm(pair, rdma.rkey, rdma.remote_addr, 0); });
    case IBV_WR_RDMA_READ:
      return post([=] { ibv_wr_rdma_read(pair, rdma.rkey, rdma.remote_addr); });
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return post([=] { ibv_wr_atomic_fetch_add(pair, atomic.rkey, atomic.remote_addr, atomic.compare_add); });
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return post(
          [=] { ibv_wr_atomic_cmp_swp(pair, atomic.rkey, atomic.remote_addr, atomic.compare_add, atomic.swap); });
    default:
      return post([=] { ibv_wr_send(pair); });
  }
}

}  // namespace

RequestChain::RequestChain(const Connection& connection, const Request& request, std::uint32_t length)
    : piece_{connection.region.memory().address() + request.local_offset, request.size_bytes,
             connection.region.keys().lkey} {
  ibv_send_wr model{};
  model.sg_list = &piece_;
  model.num_sge = 1;
  model.opcode = request.opcode;
  const bool may_inline = request.opcode != IBV_WR_RDMA_READ && request.size_bytes == connection.spec.size_bytes;
  if (may_inline && connection.queues.shape().inline_data) model.send_flags = IBV_SEND_INLINE;
  if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    model.wr.atomic = {request.remote_address, request.compare_or_add, request.swap, connection.peer.rkey};
  } else {
    model.wr.rdma = {request.remote_address, connection.peer.rkey};
  }
  requests_.assign(length, model);
  for (std::uint32_t i = 0; i + 1 < length; ++i) requests_[i].next = &requests_[i + 1];
}

VerbsLink::VerbsLink(const Device& device, const Region& region, const LinkSpec& spec, Rendezvous& rendezvous)
    : connection_(device, region, spec),
      completion_queue_(connection_.queues.completions()),
      signal_chain_(connection_, {.local_offset = region.signal_offset()}, 1) {
  if (device.efa()) {
    connect_srd(connection_, rendezvous);
  } else if (device.through_cm()) {
    connect_through_cm(connection_, rendezvous);
  } else {
    connect_rc(connection_, rendezvous);
  }
  for (std::uint32_t index = 0; index < spec.lanes; ++index) {
    ibv_qp* pair = connection_.queues.pairs()[index].get();
    lanes_.push_back({.pair = pair,
                      .extended = connection_.queues.shape().extended ? ibv_qp_to_qp_ex(pair) : nullptr,
                      .index = index,
                      .peer_pair = connection_.peer.queue_pairs[index]});
  }
}

Request VerbsLink::test_request() const {
  const QpInfo& peer = connection_.peer;
  const std::size_t target = connection_.region.target_offset();
  const auto size = static_cast<std::uint32_t>(connection_.spec.size_bytes);
  const bool adds = connection_.spec.settings.atomic == AtomicOperation::fetch_add;
  switch (verb_of(connection_.spec.test)) {
    case Verb::write:
      return {IBV_WR_RDMA_WRITE, Region::source_offset, peer.target_address, size};
    case Verb::read:
      return {IBV_WR_RDMA_READ, target, peer.source_address, size};
    case Verb::atomic:
      return {adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, target, peer.source_address, size, 1, 1};
    default:
      return {IBV_WR_SEND, Region::source_offset, 0, size};
  }
}

int VerbsLink::submit_extended(const Lane& lane, const ibv_send_wr& last, std::uint32_t count) const {
  ibv_qp_ex* pair = lane.extended;
  const ibv_sge piece = *last.sg_list;
  const bool inline_data = (last.send_flags & IBV_SEND_INLINE) != 0;
  const auto by_reference = [=] { ibv_wr_set_sge(pair, piece.lkey, piece.addr, piece.length); };
  const auto by_copy = [=] { ibv_wr_set_inline_data(pair, reinterpret_cast<void*>(piece.addr), piece.length); };
  return with_operation(pair, last, [&](auto start) {
    if (delivers_in_order()) {
      return inline_data ? post_batch(pair, last, count, start, by_copy)
                         : post_batch(pair, last, count, start, by_reference);
    }
    // SRD completes each request by itself, in any order, and each carries its destination.
    const std::uint64_t id = request_id(lane, static_cast<std::uint32_t>(last.wr_id) == 0 ? 0 : 1);
    const auto start_signalled = [&] {
      pair->wr_id = id;
      pair->wr_flags |= IBV_SEND_SIGNALED;
      start();
    };
    return post_batch(pair, last, count, start_signalled, [&] {
      inline_data ? by_copy() : by_reference();
      ibv_wr_set_ud_addr(pair, connection_.srd_peer.get(), lane.peer_pair, srd_qkey);
    });
  });
}

bool VerbsLink::poll_each_lane() {
  const int count = ibv_poll_cq(completion_queue_, static_cast<int>(completions_.size()), completions_.data());
  if (count < 0) throw_failed("polling", EIO);
  for (const ibv_wc& completion : std::span(completions_).first(count)) {
    Lane& lane = lanes_[completion.wr_id >> 32];
    if (completion.status == IBV_WC_SUCCESS) {
      lane.outstanding -= static_cast<std::uint32_t>(completion.wr_id);
      completed_ += static_cast<std::uint32_t>(completion.wr_id);
    } else if (!std::exchange(lane.failed, true) && is_local_error(completion.status)) {
      throw_completion_error(completion);
    }
  }
  return count > 0;
}

std::uint32_t VerbsLink::signal_bytes(Signal signal) const {
  const std::uint32_t bytes = static_cast<std::uint32_t>(signal) + 1;
  return bytes >= connection_.spec.size_bytes ? bytes + 1 : bytes;
}

// Never the whole area: old EFA providers cut a receive's length to 16 bits.
std::uint32_t VerbsLink::receive_bytes() const {
  const bool takes_data = verb_of(connection_.spec.test) == Verb::send;
  return std::max(takes_data ? static_cast<std::uint32_t>(connection_.spec.size_bytes) : 0, max_signal_bytes);
}

void VerbsLink::take_receive(Lane& lane, const ibv_wc& completion) {
  ++lane.receives_used;
  needs_replenishing_ = true;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM || completion.byte_len == connection_.spec.size_bytes) {
    ++received_;
    ++lane.credits_owed;
    return;
  }
  for (const Signal signal : {Signal::fence, Signal::fence_reply, Signal::credit}) {
    if (completion.byte_len != signal_bytes(signal)) continue;
    ++signals_[static_cast<std::size_t>(signal)];
    if (signal == Signal::credit) lane.allowance += credit_step(connection_.peer);
    return;
  }
  throw MeasurementError(FailureKind::corrupt, "a message of {} B arrived as {} B on the link {}",
                         connection_.spec.size_bytes, completion.byte_len, connection_.describe());
}

void VerbsLink::start_receiving(Flow flow) {
  const Region& region = connection_.region;
  const bool takes_data = verb_of(connection_.spec.test) == Verb::send;
  // iWARP, and EFA without RNR retry, fail a send that finds no receive instead of trying it again.
  uses_credits_ = takes_data && flow == Flow::stream && (connection_.device.through_cm() || connection_.device.efa());
  const std::size_t offset = takes_data ? region.target_offset() : region.signal_offset() + max_signal_bytes;
  receive_piece_ = {region.memory().address() + offset, receive_bytes(), region.keys().lkey};
  receive_chain_.assign(connection_.own.receive_depth, {.sg_list = &receive_piece_, .num_sge = 1});
  for (std::size_t i = 0; i + 1 < receive_chain_.size(); ++i) receive_chain_[i].next = &receive_chain_[i + 1];
  for (Lane& lane : lanes_) {
    lane.receives_used = connection_.own.receive_depth;
    lane.credits_owed = 0;
    if (uses_credits_) lane.allowance = data_receives(connection_.peer);
  }
  repost_receives();
}

void VerbsLink::repost_receives() {
  needs_replenishing_ = false;
  for (Lane& lane : lanes_) {
    if (lane.receives_used == 0) continue;
    const auto batch = std::span(receive_chain_).last(std::exchange(lane.receives_used, 0));
    for (ibv_recv_wr& request : batch) request.wr_id = request_id(lane, receive_mark);
    ibv_recv_wr* refused = nullptr;
    if (const int code = ibv_post_recv(lane.pair, batch.data(), &refused); code != 0) throw_failed("posting", code);
    const std::uint32_t step = credit_step(connection_.own);
    for (; uses_credits_ && lane.credits_owed >= step; lane.credits_owed -= step) send_signal(lane, Signal::credit);
  }
}

void VerbsLink::receive_into(Lane& lane, std::size_t local_offset) {
  ibv_sge piece{connection_.region.memory().address() + local_offset,
                static_cast<std::uint32_t>(connection_.spec.size_bytes), connection_.region.keys().lkey};
  ibv_recv_wr request{.wr_id = request_id(lane, receive_mark), .sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int code = ibv_post_recv(lane.pair, &request, &refused); code != 0) throw_failed("posting", code);
}

void VerbsLink::send_signal(Lane& lane, Signal signal) {
  signal_chain_.piece_.length = signal_bytes(signal);
  submit(lane, signal_chain_, 1, request_id(lane, 0), true);
}

void VerbsLink::sleep_until_completion(Deadline deadline) {
  if (!notification_armed_) {
    // A completion that came before this raises no event, so the caller polls once more before it sleeps.
    if (const int code = ibv_req_notify_cq(completion_queue_, 0); code != 0) {
      throw Error("{} offers no completion events ({}); use --completion poll", connection_.device.name(),
                  errno_text(code));
    }
    notification_armed_ = true;
    return;
  }
  ibv_comp_channel* channel = connection_.queues.channel();
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  if (wait_for(channel->fd, POLLIN, deadline) && ibv_get_cq_event(channel, &queue, &unused) == 0) {
    ibv_ack_cq_events(queue, 1);
    notification_armed_ = false;
  }
}

void VerbsLink::throw_stalled(Duration silence) const {
  const bool flowed = completed_ + received_ > 0;
  throw MeasurementError(flowed ? FailureKind::broken : FailureKind::unreachable, "{} for {} {}; {}",
                         flowed ? "traffic stopped" : "no answer", format_duration(silence), connection_.describe(),
                         silent_peer_advice(connection_.spec.nic.kind));
}

void VerbsLink::throw_completion_error(const ibv_wc& completion) const {
  const bool unanswered = completion.status == IBV_WC_RETRY_EXC_ERR || completion.status == IBV_WC_RESP_TIMEOUT_ERR;
  FailureKind kind = unanswered && completed_ + received_ == 0 ? FailureKind::unreachable : FailureKind::broken;
  if (is_local_error(completion.status)) kind = FailureKind::setup;
  throw MeasurementError(
      kind, "{}",
      explain_completion(completion.status, completion.vendor_err, connection_.spec.nic.kind, connection_.describe()));
}

void VerbsLink::throw_failed(const char* doing, int code) const {
  throw Error("{} failed on {}: {}", doing, connection_.device.name(), errno_text(code));
}

}  // namespace rdma_probe::transport
