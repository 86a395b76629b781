#pragma once

#include <functional>
#include <vector>

#include "transport/device.hpp"
#include "transport/link_spec.hpp"

namespace rdma_probe::transport {

// Send-queue entries kept free for signals, beyond the depth that data may fill.
inline constexpr std::uint32_t signal_reserve = 8;

// What the device accepted.
struct QueueShape {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  bool inline_data = false;  // whether messages of the link's size go inline
  bool extended = false;     // posted through ibv_wr_*
};

// The completion queue of a link and the queue pairs that share it.
class Queues {
 public:
  using Create = std::function<ibv_qp*(ibv_qp_init_attr_ex&)>;

  Queues(const Device& device, const LinkSpec& spec, bool host_memory);

  // Adds a queue pair. For the first, the inline size and the depths step down until `create` succeeds.
  ibv_qp* add(const Create& create);

  const QueueShape& shape() const { return shape_; }
  ibv_comp_channel* channel() const { return channel_.get(); }
  ibv_cq* completions() const { return completions_.get(); }
  const std::vector<Owned<ibv_qp>>& pairs() const { return pairs_; }

 private:
  bool halve_depths();
  ibv_qp* try_shape(const QueueShape& shape, const Create& create) const;
  ibv_qp* step_down(const Create& create);

  const Device& device_;
  const LinkSpec& spec_;
  QueueShape shape_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> completions_;
  std::vector<Owned<ibv_qp>> pairs_;
};

}  // namespace rdma_probe::transport
