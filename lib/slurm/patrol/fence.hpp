#pragma once

#include "client/job_owner.hpp"
#include "patrol/drains.hpp"

// Slurm starts no job on a drained node. For a retest the node is undrained inside a reservation that lasts a year, and
// that only the patrol's jobs may use. So whenever the patrol dies, the node is either drained or reserved.
namespace rdma_probe::patrol {

class Fence {
 public:
  // Of the nodes, it takes those that are still drained.
  Fence(DrainRecord& record, const slurm::JobOwner& owner, const Nodes& nodes);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  // Undrains them, and gives those that answer Slurm afterwards.
  Nodes open();
  // Drains all but `resumed` again, each for its own reason, and ends the reservation.
  void close(const Nodes& resumed);

 private:
  DrainRecord& record_;
  Nodes nodes_;
  bool is_closed_ = false;
};

// Closes the fence of a patrol that was killed, and gives its nodes.
Nodes close_left_fence(DrainRecord& record);

}  // namespace rdma_probe::patrol
