#pragma once

#include "watch/nccl_port.hpp"
#include "watch/orders.hpp"

namespace rdma_probe::watch {

// Any rank answers for the whole job, so only three nodes are asked: one may be stopped, and another cut off.
class NcclInquiry {
 public:
  explicit NcclInquiry(Orders& orders) : orders_(orders) {}

  // One that has the status port.
  void add_node(std::uint32_t node) { nodes_.push_back(node); }
  void begin();
  // Absent if nobody was asked.
  std::optional<NcclStatus> finish();

 private:
  Orders& orders_;
  std::vector<std::uint32_t> nodes_;
  std::optional<Orders::Ticket> ticket_;
};

}  // namespace rdma_probe::watch
