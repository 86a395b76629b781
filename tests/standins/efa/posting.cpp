// What the provider checks when a request is posted. The device's own checks end in completions, elsewhere.

#include <thread>

#include "objects.hpp"

namespace efa_standin {
namespace {

QueuePair& own(ibv_qp_ex* pair) { return *static_cast<QueuePair*>(pair); }

void spoil_batch(QueuePair& pair, int code, const char* reason) {
  if (pair.batch_error == 0) pair.batch_error = refuse(code, reason);
}

Request& begin_request(QueuePair& pair, ibv_wr_opcode opcode) {
  constexpr unsigned known_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
  if (pair.qp_base.state != IBV_QPS_RTS) spoil_batch(pair, EINVAL, "a request before the queue pair is ready to send");
  if ((pair.wr_flags & IBV_SEND_SIGNALED) == 0 && !pair.signals_all)
    spoil_batch(pair, EINVAL, "an unsignalled request");
  if ((pair.wr_flags & ~known_flags) != 0) spoil_batch(pair, EINVAL, "a flag other than signalled and inline");
  if (pair.sends_taken + pair.batch.size() >= pair.capacity.max_send_wr) spoil_batch(pair, ENOMEM, "a full send queue");
  return pair.batch.emplace_back(Request{.id = pair.wr_id, .opcode = opcode});
}

template <ibv_wr_opcode opcode>
void begin_rdma(ibv_qp_ex* pair, std::uint32_t rkey, std::uint64_t address) {
  Request& request = begin_request(own(pair), opcode);
  request.rkey = rkey;
  request.remote_address = address;
}

void begin_write_with_immediate(ibv_qp_ex* pair, std::uint32_t rkey, std::uint64_t address, __be32 immediate) {
  begin_rdma<IBV_WR_RDMA_WRITE_WITH_IMM>(pair, rkey, address);
  own(pair).batch.back().immediate = immediate;
}

void set_buffer(ibv_qp_ex* pair, std::uint32_t lkey, std::uint64_t address, std::uint32_t length) {
  own(pair).batch.back().local = {address, length, lkey};
}

void set_inline_bytes(ibv_qp_ex* pair, void* bytes, std::size_t length) {
  Request& request = own(pair).batch.back();
  if (request.opcode != IBV_WR_SEND) return spoil_batch(own(pair), EINVAL, "inline data on a read or write");
  if (length > own(pair).capacity.max_inline_data) return spoil_batch(own(pair), EINVAL, "too much inline data");
  request.is_inline = true;
  request.inline_bytes.assign(static_cast<const char*>(bytes), length);
  request.local.length = length;
}

void set_destination(ibv_qp_ex* pair, ibv_ah* address, std::uint32_t peer_pair, std::uint32_t qkey) {
  Request& request = own(pair).batch.back();
  request.address_handle = address->handle;
  request.peer_pair = peer_pair;
  request.qkey = qkey;
}

void start_batch(ibv_qp_ex* pair) {
  own(pair).batch.clear();
  own(pair).batch_error = 0;
}

int complete_batch(ibv_qp_ex* extended) {
  QueuePair& pair = own(extended);
  if (pair.batch_error != 0) return pair.batch_error;
  const std::lock_guard lock(host().mutex);
  pair.sends_taken += pair.batch.size();
  for (Request& request : pair.batch) launch(pair, std::move(request));
  return 0;
}

int post_one_send(QueuePair& pair, const ibv_send_wr& request) {
  if (request.opcode != IBV_WR_SEND || request.num_sge != 1) return refuse(EINVAL, "ibv_post_send takes only sends");
  if (request.wr.ud.ah == nullptr) return refuse(EINVAL, "a send without an address handle");
  const ibv_sge& piece = *request.sg_list;
  start_batch(&pair);
  pair.wr_id = request.wr_id;
  pair.wr_flags = request.send_flags;
  begin_request(pair, IBV_WR_SEND);
  if ((request.send_flags & IBV_SEND_INLINE) != 0) {
    set_inline_bytes(&pair, reinterpret_cast<void*>(piece.addr), piece.length);
  } else {
    set_buffer(&pair, piece.lkey, piece.addr, piece.length);
  }
  set_destination(&pair, request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey);
  return complete_batch(&pair);
}

int post_one_receive(QueuePair& pair, const ibv_recv_wr& request) {
  const std::lock_guard lock(host().mutex);
  if (pair.qp_base.state == IBV_QPS_RESET || request.num_sge != 1)
    return refuse(EINVAL, "a malformed or early receive");
  if (pair.receives_taken == pair.capacity.max_recv_wr) return refuse(ENOMEM, "a full receive queue");
  ++pair.receives_taken;
  ibv_sge buffer = *request.sg_list;
  buffer.length = static_cast<std::uint16_t>(buffer.length);  // silently, as before rdma-core 57
  pair.receives.push_back({request.wr_id, buffer});
  return 0;
}

template <class WorkRequest, class Post>
int post_list(ibv_qp* pair, WorkRequest* request, WorkRequest** refused, Post post) {
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (const int code = post(pair_of(pair), *request); code != 0) return code;
  }
  return 0;
}

}  // namespace

// An operation that was not asked for stays a null pointer, as in the provider.
void offer_posting_calls(QueuePair& pair) {
  const auto asked = [&](std::uint64_t operation) { return (pair.operations & operation) != 0; };
  if (asked(IBV_QP_EX_WITH_SEND)) pair.wr_send = [](ibv_qp_ex* self) { begin_request(own(self), IBV_WR_SEND); };
  if (asked(IBV_QP_EX_WITH_RDMA_READ)) pair.wr_rdma_read = begin_rdma<IBV_WR_RDMA_READ>;
  if (asked(IBV_QP_EX_WITH_RDMA_WRITE)) pair.wr_rdma_write = begin_rdma<IBV_WR_RDMA_WRITE>;
  if (asked(IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM)) pair.wr_rdma_write_imm = begin_write_with_immediate;
  pair.wr_set_sge = set_buffer;
  pair.wr_set_inline_data = set_inline_bytes;
  pair.wr_set_ud_addr = set_destination;
  pair.wr_start = pair.wr_abort = start_batch;
  pair.wr_complete = complete_batch;
}

int post_sends(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  return post_list(pair, request, refused, post_one_send);
}

int post_receives(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr** refused) {
  std::this_thread::sleep_for(std::chrono::milliseconds(device_of(pair->context).traits.receive_stall_ms));
  return post_list(pair, request, refused, post_one_receive);
}

}  // namespace efa_standin
