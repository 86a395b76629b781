// A preloaded InfiniBand device that moves nothing and completes every request at once, so that a benchmark on it
// measures only its own cost per message. Both posting interfaces do the same work: they write the request to a ring.
// With INSTANT_EXTENDED=1 it is a ConnectX-6 that has ibv_wr_*; otherwise it has only ibv_post_send.

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#undef ibv_query_port
#undef ibv_reg_mr

namespace {

constexpr std::size_t ring_entries = 1024;
constexpr std::size_t completion_entries = 1 << 16;

struct WorkEntry {
  std::uint64_t remote_address;
  std::uint64_t local_address;
  std::uint32_t rkey;
  std::uint32_t lkey;
  std::uint32_t length;
  std::uint32_t opcode;
};

struct CompletionQueue {
  ibv_cq queue{};
  std::size_t head = 0;
  std::size_t tail = 0;
  std::array<std::uint64_t, completion_entries> ids;
};

struct QueuePair {
  ibv_qp_ex pair{};
  std::size_t head = 0;
  std::array<WorkEntry, ring_entries> ring;
};

bool extended() { return std::getenv("INSTANT_EXTENDED") != nullptr; }
QueuePair& own(void* pair) { return *static_cast<QueuePair*>(pair); }

void begin_entry(QueuePair& pair, std::uint32_t opcode, std::uint64_t id, unsigned flags, std::uint32_t rkey,
                 std::uint64_t address) {
  WorkEntry& entry = pair.ring[++pair.head % ring_entries];
  entry.opcode = opcode;
  entry.rkey = rkey;
  entry.remote_address = address;
  auto& completions = *reinterpret_cast<CompletionQueue*>(pair.pair.qp_base.send_cq);
  if ((flags & IBV_SEND_SIGNALED) != 0) completions.ids[completions.head++ % completion_entries] = id;
}

void set_piece(ibv_qp_ex* pair, std::uint32_t lkey, std::uint64_t address, std::uint32_t length) {
  WorkEntry& entry = own(pair).ring[own(pair).head % ring_entries];
  entry.lkey = lkey;
  entry.local_address = address;
  entry.length = length;
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
  for (; request != nullptr; request = request->next) {
    begin_entry(own(pair), request->opcode, request->wr_id, request->send_flags, request->wr.rdma.rkey,
                request->wr.rdma.remote_addr);
    set_piece(&own(pair).pair, request->sg_list->lkey, request->sg_list->addr, request->sg_list->length);
  }
  return 0;
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* out) {
  auto& completions = *reinterpret_cast<CompletionQueue*>(queue);
  int count = 0;
  for (; count < most && completions.tail != completions.head; ++count) {
    out[count].wr_id = completions.ids[completions.tail++ % completion_entries];
    out[count].status = IBV_WC_SUCCESS;
    out[count].opcode = IBV_WC_RDMA_WRITE;
  }
  return count;
}

ibv_qp* new_pair(ibv_pd* domain, ibv_cq* completions) {
  ibv_qp_ex& pair = (new QueuePair)->pair;
  pair.qp_base = {.context = domain->context, .pd = domain, .send_cq = completions, .qp_num = 7, .qp_type = IBV_QPT_RC};
  pair.wr_start = [](ibv_qp_ex*) {};
  pair.wr_complete = [](ibv_qp_ex*) { return 0; };
  pair.wr_set_sge = set_piece;
  pair.wr_set_inline_data = [](ibv_qp_ex* self, void* /*bytes*/, std::size_t length) { set_piece(self, 0, 0, length); };
  pair.wr_rdma_write = [](ibv_qp_ex* self, std::uint32_t rkey, std::uint64_t address) {
    begin_entry(own(self), IBV_WR_RDMA_WRITE, self->wr_id, self->wr_flags, rkey, address);
  };
  pair.wr_send = [](ibv_qp_ex* self) { begin_entry(own(self), IBV_WR_SEND, self->wr_id, self->wr_flags, 0, 0); };
  return &pair.qp_base;
}

int query_port(ibv_context* /*context*/, std::uint8_t /*port*/, ibv_port_attr* port, std::size_t size) {
  const ibv_port_attr active{.state = IBV_PORT_ACTIVE,
                             .max_mtu = IBV_MTU_4096,
                             .active_mtu = IBV_MTU_4096,
                             .gid_tbl_len = 1,
                             .max_msg_sz = 1U << 30,
                             .lid = 1,
                             .link_layer = IBV_LINK_LAYER_INFINIBAND};
  std::memcpy(port, &active, std::min(size, sizeof active));
  return 0;
}

}  // namespace

ibv_device** ibv_get_device_list(int* count) {
  auto* device = new ibv_device{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "instant0"};
  if (count != nullptr) *count = 1;
  return new ibv_device* [2] { device, nullptr };
}

ibv_context* ibv_open_device(ibv_device* device) {
  auto* verbs = new verbs_context{};
  verbs->sz = sizeof(verbs_context);
  verbs->query_port = query_port;
  if (extended()) {
    verbs->create_qp_ex = [](ibv_context*, ibv_qp_init_attr_ex* wish) { return new_pair(wish->pd, wish->send_cq); };
  }
  ibv_context& context = verbs->context;
  context.device = device;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  context.ops.post_send = post_send;
  context.ops.post_recv = [](ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) { return 0; };
  context.ops.poll_cq = poll_cq;
  return &context;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* limits) {
  *limits = {.vendor_id = 0x2C9,
             .vendor_part_id = extended() ? 4123U : 1U,
             .max_qp_wr = 32768,
             .max_cqe = completion_entries,
             .max_qp_rd_atom = 16,
             .max_qp_init_rd_atom = 16,
             .phys_port_cnt = 1};
  return 0;
}

int ibv_query_gid(ibv_context* /*context*/, std::uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
  *gid = {{0xFE, 0x80}};
  return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, size_t length, int /*access*/) {
  return new ibv_mr{.context = domain->context, .pd = domain, .addr = address, .length = length};
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, size_t length, uint64_t /*iova*/, unsigned /*access*/) {
  return ibv_reg_mr(domain, address, length, 0);
}

ibv_cq* ibv_create_cq(ibv_context* context, int /*entries*/, void* /*user*/, ibv_comp_channel* /*channel*/,
                      int /*vector*/) {
  ibv_cq* queue = &(new CompletionQueue)->queue;
  queue->context = context;
  return queue;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{.context = context}; }
ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wish) { return new_pair(domain, wish->send_cq); }
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* pair) { return &own(pair).pair; }
int ibv_modify_qp(ibv_qp* /*pair*/, ibv_qp_attr* /*state*/, int /*mask*/) { return 0; }

int ibv_destroy_cq(ibv_cq* queue) {
  delete reinterpret_cast<CompletionQueue*>(queue);
  return 0;
}

// A benchmark's process is short-lived, so the small things are not freed.
void ibv_free_device_list(ibv_device** /*list*/) {}
int ibv_destroy_qp(ibv_qp* /*pair*/) { return 0; }
int ibv_dereg_mr(ibv_mr* /*region*/) { return 0; }
int ibv_dealloc_pd(ibv_pd* /*domain*/) { return 0; }
int ibv_close_device(ibv_context* /*context*/) { return 0; }
