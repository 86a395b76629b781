#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace rdma_probe::transport {

struct EfaLimits {
  std::uint32_t max_send_requests = 0;
  std::uint32_t max_receive_requests = 0;
  std::uint32_t inline_bytes = 0;
  std::uint32_t max_rdma_bytes = 0;
  bool read = false;
  bool write = false;
  bool rnr_retry = false;
};

EfaLimits query_efa_limits(ibv_context* context);
// Null with errno set on failure, like ibv_create_qp_ex.
ibv_qp* create_srd_queue_pair(ibv_context* context, ibv_qp_init_attr_ex& attributes);

}  // namespace rdma_probe::transport
