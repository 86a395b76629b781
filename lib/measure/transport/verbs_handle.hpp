#pragma once

#include <infiniband/verbs.h>

#include <memory>

struct rdma_cm_id;
struct rdma_event_channel;

namespace rdma_probe::transport {

struct VerbsDeleter {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(ibv_ah* address) const { ibv_destroy_ah(address); }
  void operator()(rdma_cm_id* id) const;
  void operator()(rdma_event_channel* channel) const;
};

// Declare handles in the order of their creation, and they are released in the right one.
template <class T>
using Owned = std::unique_ptr<T, VerbsDeleter>;

}  // namespace rdma_probe::transport
