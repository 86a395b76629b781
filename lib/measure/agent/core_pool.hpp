#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

struct hwloc_topology;
struct hwloc_bitmap_s;

namespace rdma_probe::agent {

// The cores that the step owns on this node, lent to the measuring threads. Where there are fewer cores, threads take
// turns.
class CorePool {
 public:
  struct Core {
    int cpu;
    std::optional<int> numa_node;
    std::atomic<int> users = 0;
  };

  // Before the first pool is made, and before the process has a second thread.
  static void prepare_environment();
  // `step_cores` lists logical core numbers, as Slurm counts them. The task may be bound to fewer.
  explicit CorePool(const std::optional<std::string>& step_cores);

  std::size_t size() const { return cores_.size(); }
  // Binds the calling thread to the least used core, on `numa_node` if one there is free. Null if binding fails.
  // The core is given back with the last copy of the pointer.
  std::shared_ptr<const Core> bind_thread(std::optional<int> numa_node);

 private:
  struct HwlocDeleter {
    void operator()(hwloc_topology* topology) const;
    void operator()(hwloc_bitmap_s* bitmap) const;
  };
  using Bitmap = std::unique_ptr<hwloc_bitmap_s, HwlocDeleter>;

  Bitmap widen_to_step(const std::optional<std::string>& step_cores) const;

  std::unique_ptr<hwloc_topology, HwlocDeleter> topology_;
  std::mutex mutex_;
  std::deque<Core> cores_;
};

}  // namespace rdma_probe::agent
