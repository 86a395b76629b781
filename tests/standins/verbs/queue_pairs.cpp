// The life of a queue pair, and both ways of posting to it.

#include <infiniband/efadv.h>

#include <algorithm>
#include <tuple>

#include "objects.hpp"

namespace verbs_standin {
namespace {

constexpr std::uint32_t mellanox = 0x15b3;

QueuePair& own(ibv_qp_ex* pair) { return *static_cast<QueuePair*>(pair); }

int enqueue(QueuePair& pair, Request request, Nanoseconds now) {
  if (pair.qp_base.state != IBV_QPS_RTS) return refuse(EINVAL, "a request before the queue pair is ready to send");
  if (++pair.sends_taken > pair.capacity.max_send_wr) return refuse(ENOMEM, "a full send queue");
  if (pair.port().srd && !request.signalled) return refuse(EINVAL, "an unsignalled request on SRD");
  request.posted = now;
  if (!pair.sends.empty()) {
    const Request& last = pair.sends.back();
    const bool needs_receive = request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    if (!needs_receive && !last.signalled && last.posted == now && last == request) {
      request.count += last.count;
      pair.sends.pop_back();
    }
  }
  pair.sends.push_back(request);
  set_device_busy(true);
  return 0;
}

void begin_request(ibv_qp_ex* pair, Request request) {
  request.id = pair->wr_id;
  request.signalled = (pair->wr_flags & IBV_SEND_SIGNALED) != 0;
  own(pair).batch.push_back(request);
}

template <ibv_wr_opcode opcode, class... Ignored>
void begin_rdma(ibv_qp_ex* pair, std::uint32_t rkey, std::uint64_t address, Ignored... /*immediate*/) {
  begin_request(pair, {.opcode = opcode, .remote_address = address, .rkey = rkey});
}

int complete_batch(ibv_qp_ex* extended) {
  QueuePair& pair = own(extended);
  // The provider cannot know, so the card finds the malformed requests.
  if (!pair.port().batches && pair.batch.size() > 1) {
    refuse(0, "an ibv_wr_* batch, of which this provider gives only the last request a header");
    pair.batch.front().status = IBV_WC_LOC_QP_OP_ERR;
  }
  const Nanoseconds now = own_time();
  for (const Request& request : pair.batch) {
    if (const int code = enqueue(pair, request, now)) return code;
  }
  return 0;
}

void offer_posting_calls(QueuePair& pair) {
  pair.wr_start = pair.wr_abort = [](ibv_qp_ex* self) { own(self).batch.clear(); };
  pair.wr_complete = complete_batch;
  pair.wr_send = [](ibv_qp_ex* self) { begin_request(self, {}); };
  pair.wr_rdma_read = begin_rdma<IBV_WR_RDMA_READ>;
  pair.wr_rdma_write = begin_rdma<IBV_WR_RDMA_WRITE>;
  pair.wr_rdma_write_imm = begin_rdma<IBV_WR_RDMA_WRITE_WITH_IMM, __be32>;
  pair.wr_atomic_fetch_add = [](ibv_qp_ex* self, std::uint32_t rkey, std::uint64_t address, std::uint64_t add) {
    begin_request(self, {IBV_WR_ATOMIC_FETCH_AND_ADD, {}, false, address, rkey, add});
  };
  pair.wr_atomic_cmp_swp = [](ibv_qp_ex* self, std::uint32_t rkey, std::uint64_t address, std::uint64_t compare,
                              std::uint64_t swap) {
    begin_request(self, {IBV_WR_ATOMIC_CMP_AND_SWP, {}, false, address, rkey, compare, swap});
  };
  pair.wr_set_sge = [](ibv_qp_ex* self, std::uint32_t lkey, std::uint64_t address, std::uint32_t length) {
    own(self).batch.back().local = {address, length, lkey};
  };
  pair.wr_set_inline_data = [](ibv_qp_ex* self, void* bytes, std::size_t length) {
    own(self).batch.back().local = {reinterpret_cast<std::uint64_t>(bytes), static_cast<std::uint32_t>(length), 0};
    own(self).batch.back().is_inline = true;
  };
  pair.wr_set_ud_addr = [](ibv_qp_ex* self, ibv_ah* address, std::uint32_t peer_number, std::uint32_t /*qkey*/) {
    own(self).route = static_cast<AddressHandle*>(address)->route;
    own(self).peer_number = peer_number;
  };
}

void take_port(SharedPair& slot, const Device& device, int number) {
  slot.port = device.ports.at(number);
  slot.gid = device.gid(number, 0).value_or(ibv_gid{});
  slot.lid = std::stoi(device.attribute(number, "lid"), nullptr, 0);
}

SharedPair& take_slot(const Device& device) {
  for (;;) {
    const std::uint32_t number = ++fabric().pairs_made;
    SharedPair& slot = fabric().pairs[number % max_pairs];
    if (std::uint32_t free = 0; !slot.number.compare_exchange_strong(free, number)) continue;
    take_port(slot, device, device.ports.begin()->first);
    slot.has_port = device.ports.size() == 1;
    slot.gid_index = 0;
    slot.ece = 0;
    slot.receives_posted = slot.receives_filled = 0;
    return slot;
  }
}

int take_route(QueuePair& pair, const ibv_qp_attr& wish) {
  const ibv_ah_attr& route = wish.ah_attr;
  const auto gid = device_of(pair.qp_base.context).gid(route.port_num, route.is_global != 0 ? route.grh.sgid_index : 0);
  if (!gid || (pair.port().ethernet && route.is_global == 0)) return refuse(EINVAL, "a route without a valid GID");
  if (route.port_num != pair.port_number) return refuse(EINVAL, "a route from another port than the queue pair's");
  // Not logged: firmware may refuse a service level, and no query tells beforehand.
  if (pair.port().ethernet && route.sl > 7) return EINVAL;
  pair.shared->gid = *gid;
  pair.shared->gid_index = route.grh.sgid_index;
  pair.shared->ece = pair.asked_ece.value_or(0) & pair.port().ece;
  pair.route = route;
  pair.peer_number = wish.dest_qp_num;
  // On RoCE the kernel asks for a neighbour's MAC address here. A router answers for whatever is behind it.
  const SharedPair* peer = find_pair(pair.peer_number);
  const bool answers =
      pair.port().routed_gid >= 0 ? !pair.port().dead : peer == nullptr || ports_meet(*pair.shared, *peer);
  return pair.port().ethernet && !answers ? ETIMEDOUT : 0;
}

}  // namespace

bool Request::operator==(const Request& other) const {
  const auto key = [](const Request& r) {
    return std::tie(r.opcode, r.local.addr, r.local.length, r.remote_address, r.compare_or_add, r.swap, r.status);
  };
  return key(*this) == key(other);
}

ibv_qp* create_pair(ibv_context* context, ibv_qp_init_attr_ex* wish) {
  const Device& device = device_of(context);
  if ((wish->qp_type == IBV_QPT_DRIVER) != device.first_port().srd || wish->cap.max_send_wr > max_requests ||
      wish->cap.max_recv_wr > max_requests) {
    refuse(EINVAL, "a queue pair of a type or size that the device lacks");
    return nullptr;
  }
  auto* pair = new QueuePair{};
  pair->shared = &take_slot(device);
  pair->qp_base = {.context = context, .pd = wish->pd, .send_cq = wish->send_cq, .qp_num = pair->shared->number};
  pair->capacity = wish->cap;
  pair->give_up_ns = 10'000 * millisecond;
  if ((wish->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) offer_posting_calls(*pair);
  static_cast<CompletionQueue*>(wish->send_cq)->pairs.push_back(pair);
  return &pair->qp_base;
}

int post_sends(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  for (const Nanoseconds now = own_time(); request != nullptr; request = request->next) {
    const auto& rdma = request->wr.rdma;
    const auto& atomic = request->wr.atomic;
    Request taken{request->opcode, *request->sg_list, (request->send_flags & IBV_SEND_INLINE) != 0, rdma.remote_addr,
                  rdma.rkey};
    if (taken.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || taken.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
      taken = {taken.opcode, taken.local, false, atomic.remote_addr, atomic.rkey, atomic.compare_add, atomic.swap};
    }
    taken.id = request->wr_id;
    taken.signalled = (request->send_flags & IBV_SEND_SIGNALED) != 0;
    *refused = request;
    if (const int code = enqueue(pair_of(pair), taken, now)) return code;
  }
  return 0;
}

int post_receives(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr** refused) {
  SharedPair& shared = *pair_of(pair).shared;
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (pair->state == IBV_QPS_RESET) return refuse(EINVAL, "a receive on a queue pair in RESET");
    if (shared.receives_posted - pair_of(pair).receives_polled == pair_of(pair).capacity.max_recv_wr) {
      return refuse(ENOMEM, "a full receive queue");
    }
    shared.receives[shared.receives_posted % max_requests] = {request->wr_id, *request->sg_list};
    ++shared.receives_posted;
  }
  return 0;
}

}  // namespace verbs_standin

using namespace verbs_standin;

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wish) {
  ibv_qp_init_attr_ex wider{.send_cq = wish->send_cq, .cap = wish->cap, .qp_type = wish->qp_type, .pd = domain};
  return create_pair(domain->context, &wider);
}

ibv_qp* efadv_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* wish, efadv_qp_init_attr* /*srd*/,
                           std::uint32_t /*length*/) {
  return create_pair(context, wish);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* pair) { return pair_of(pair).wr_start != nullptr ? &pair_of(pair) : nullptr; }

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* wish, int mask) {
  QueuePair& changed = pair_of(pair);
  if (wish->qp_state != pair->state + 1) return refuse(EINVAL, "a change of state out of order");
  const Device& device = device_of(pair->context);
  if ((mask & IBV_QP_PORT) != 0 && !changed.shared->has_port) {
    take_port(*changed.shared, device, changed.port_number = wish->port_num);
    changed.shared->has_port = true;
  }
  if ((mask & IBV_QP_PKEY_INDEX) != 0) {
    const std::string key = device.attribute(changed.port_number, "pkeys/" + std::to_string(wish->pkey_index));
    if (key.empty()) return EINVAL;
    changed.shared->pkey = std::stoi(key, nullptr, 0);
  }
  if ((mask & IBV_QP_AV) != 0) {
    if (const int code = take_route(changed, *wish)) return code;
  }
  if ((mask & IBV_QP_TIMEOUT) != 0) changed.give_up_ns = (Nanoseconds{4096} << wish->timeout) * (wish->retry_cnt + 1);
  pair->state = wish->qp_state;
  changed.shared->ready = pair->state >= IBV_QPS_RTR;
  return 0;
}

// mlx5 offers all that it can do, and once connected tells what is left of the options that it was given.
int ibv_query_ece(ibv_qp* pair, ibv_ece* ece) {
  const QueuePair& asked = pair_of(pair);
  *ece = {mellanox, pair->state >= IBV_QPS_RTR ? asked.shared->ece : asked.port().ece, 0};
  return 0;
}

int ibv_set_ece(ibv_qp* pair, ibv_ece* ece) {
  if (ece->vendor_id != mellanox || ece->comp_mask != 0 || pair->state >= IBV_QPS_RTR)
    return refuse(EINVAL, "ECE of another maker, or after the queue pair is connected");
  pair_of(pair).asked_ece = ece->options;
  return 0;
}

int ibv_destroy_qp(ibv_qp* pair) {
  QueuePair* ended = &pair_of(pair);
  end_flow(*ended->shared);
  ended->shared->ready = false;
  ended->shared->number = 0;
  std::erase(static_cast<CompletionQueue*>(pair->send_cq)->pairs, ended);
  delete ended;
  return 0;
}
