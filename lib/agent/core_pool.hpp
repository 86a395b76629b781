#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

struct hwloc_topology;
struct hwloc_bitmap_s;

namespace rdma_probe::agent {

// The cores that the step owns on this node, lent to one measuring thread each.
class CorePool {
 public:
  struct Seat {
    int cpu;
    std::optional<int> numa_node;
  };

  // Before the first pool is made, and before the process has a second thread.
  static void prepare_environment();
  // `step_cores` lists logical core numbers, as Slurm counts them. The task may be bound to fewer.
  explicit CorePool(const std::optional<std::string>& step_cores);

  std::size_t size() const { return cores_.size(); }
  // Binds the calling thread to the least used core, on `numa_node` if one there is free. Null if binding fails.
  // The core is given back with the last copy of the pointer.
  std::shared_ptr<const Seat> bind_thread(std::optional<int> numa_node);

 private:
  struct HwlocDeleter {
    void operator()(hwloc_topology* topology) const;
    void operator()(hwloc_bitmap_s* bitmap) const;
  };
  using Bitmap = std::unique_ptr<hwloc_bitmap_s, HwlocDeleter>;
  struct PooledCore {
    Seat seat;
    int users = 0;
  };

  Bitmap widen_to_step(const std::optional<std::string>& step_cores) const;

  std::unique_ptr<hwloc_topology, HwlocDeleter> topology_;
  std::mutex mutex_;
  std::vector<PooledCore> cores_;
};

}  // namespace rdma_probe::agent
