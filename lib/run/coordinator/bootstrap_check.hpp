#pragma once

#include "coordinator/nccl_orders.hpp"

namespace rdma_probe::coordinator {

// Has each node call a few others across NCCL's bootstrap interface. The calls take no bandwidth, so a scan can run
// between the start and finish().
class BootstrapCheck {
 public:
  BootstrapCheck(NcclOrders& orders, std::vector<Inventory>& nodes);
  // Enters the calls in the inventories.
  void finish(Duration call_limit);
  bool has_failures() const { return has_failures_; }

 private:
  NcclOrders& orders_;
  std::vector<Inventory*> callers_;
  std::vector<NcclOrders::Number> numbers_;
  bool has_failures_ = false;
};

}  // namespace rdma_probe::coordinator
