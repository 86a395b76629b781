// The life of an SRD queue pair.

#include <infiniband/efadv.h>

#include <algorithm>
#include <bit>

#include "objects.hpp"

using namespace efa_standin;

namespace {

struct Transition {
  ibv_qp_state from, to;
  int required, optional;
};

constexpr Transition transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_RNR_RETRY},
};

std::uint64_t operations_of(const Traits& traits) {
  std::uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  if (traits.read) operations |= IBV_QP_EX_WITH_RDMA_READ;
  if (traits.write) operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  return operations;
}

int check_creation(const Device& device, const ibv_qp_init_attr_ex& wish, const efadv_qp_init_attr& srd) {
  constexpr std::uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (!device.is_efa) return refuse(EOPNOTSUPP, "an SRD queue pair on another kind of NIC");
  if (wish.qp_type != IBV_QPT_DRIVER || srd.comp_mask != 0 || srd.driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD) {
    return refuse(EINVAL, "a queue pair that is not of the driver's type SRD");
  }
  if ((wish.comp_mask & ~known) != 0) return refuse(EOPNOTSUPP, "an unknown queue pair attribute");
  if ((wish.comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || !wish.send_cq || !wish.recv_cq || wish.srq) {
    return refuse(EINVAL, "a queue pair needs a domain, both completion queues and no shared receive queue");
  }
  if ((wish.send_ops_flags & ~operations_of(device.traits)) != 0) {
    return refuse(EOPNOTSUPP, "an operation that the device lacks");
  }
  const ibv_qp_cap& cap = wish.cap;
  if (cap.max_send_wr > max_send_requests || cap.max_recv_wr > max_receive_requests || cap.max_send_sge > 1 ||
      cap.max_recv_sge > 1 || cap.max_inline_data > max_inline_bytes) {
    return refuse(EINVAL, "a queue pair above the device's limits");
  }
  return 0;
}

}  // namespace

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* /*wish*/) {
  if (device_of(domain->context).is_efa) refuse(EOPNOTSUPP, "an EFA has no RC queue pairs");
  errno = EOPNOTSUPP;
  return nullptr;
}

ibv_qp* efadv_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* wish, efadv_qp_init_attr* srd,
                           std::uint32_t length) {
  if (length < offsetof(efadv_qp_init_attr, driver_qp_type) + sizeof srd->driver_qp_type) {
    return refuse_object(EINVAL, "efadv_qp_init_attr is too short");
  }
  if (check_creation(device_of(context), *wish, *srd) != 0) return nullptr;
  wish->cap.max_send_wr = std::bit_ceil(wish->cap.max_send_wr);
  wish->cap.max_recv_wr = std::bit_ceil(wish->cap.max_recv_wr);

  const std::lock_guard lock(host().mutex);
  const std::uint32_t number = ++host().last_handle;
  QueuePair& pair = host().pairs[number];
  pair.qp_base = {.context = context,
                  .pd = wish->pd,
                  .send_cq = wish->send_cq,
                  .recv_cq = wish->recv_cq,
                  .qp_num = number,
                  .state = IBV_QPS_RESET,
                  .qp_type = IBV_QPT_DRIVER};
  pair.capacity = wish->cap;
  pair.signals_all = wish->sq_sig_all != 0;
  if ((wish->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
    pair.operations = wish->send_ops_flags;
    offer_posting_calls(pair);
  }
  return &pair.qp_base;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* pair) { return pair_of(pair).wr_start != nullptr ? &pair_of(pair) : nullptr; }

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* wish, int mask) {
  const auto has = [mask](int attribute) { return (mask & attribute) == attribute; };
  const auto fits = [&](const Transition& step) {
    return step.from == pair->state && step.to == wish->qp_state && has(step.required | IBV_QP_STATE) &&
           (mask & ~(step.required | step.optional | IBV_QP_STATE)) == 0;
  };
  if (std::none_of(std::begin(transitions), std::end(transitions), fits)) {
    return refuse(EINVAL, "a change of state, or an attribute for it, that SRD does not have");
  }
  if ((has(IBV_QP_PORT) && wish->port_num != 1) || (has(IBV_QP_PKEY_INDEX) && wish->pkey_index != 0) ||
      (has(IBV_QP_RNR_RETRY) && !device_of(pair->context).traits.rnr_retry)) {
    return refuse(EOPNOTSUPP, "a port, partition or RNR retry that the device lacks");
  }
  const std::lock_guard lock(host().mutex);
  if (has(IBV_QP_QKEY)) pair_of(pair).qkey = wish->qkey;
  if (has(IBV_QP_RNR_RETRY)) pair_of(pair).rnr_retry = wish->rnr_retry;
  pair->state = wish->qp_state;
  return 0;
}

// Requests still in flight are cancelled.
int ibv_destroy_qp(ibv_qp* pair) {
  const std::lock_guard lock(host().mutex);
  device_of(pair->context).publish_counters();
  host().pairs.erase(std::uint32_t{pair->qp_num});
  return 0;
}
