#include "agent/core_pool.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

namespace rdma_probe::agent {
namespace {

int core_depth(hwloc_topology_t topology) { return hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE); }

}  // namespace

void CorePool::HwlocDeleter::operator()(hwloc_topology* topology) const { hwloc_topology_destroy(topology); }
void CorePool::HwlocDeleter::operator()(hwloc_bitmap_s* bitmap) const { hwloc_bitmap_free(bitmap); }

void CorePool::prepare_environment() {
  // Only cores and NUMA nodes are wanted; plugins, CPUID and caches would take most of the agent's start.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  setenv("HWLOC_COMPONENTS", "linux,stop", 1);
  for (const char* other_machine : {"HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_FSROOT"}) unsetenv(other_machine);
}

CorePool::CorePool(const std::optional<std::string>& step_cores) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw_errno("hwloc cannot start");
  topology_.reset(topology);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  for (const hwloc_obj_type_t type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_GROUP, HWLOC_OBJ_CORE}) {
    hwloc_topology_set_type_filter(
        topology, type, type == HWLOC_OBJ_GROUP ? HWLOC_TYPE_FILTER_KEEP_STRUCTURE : HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  // With the whole machine in view, cores have the numbers that Slurm gives them.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(topology) != 0) throw_errno("hwloc cannot read this machine");

  const Bitmap owned = widen_to_step(step_cores);
  const Bitmap usable(hwloc_bitmap_alloc());
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, core_depth(topology), core));) {
    hwloc_bitmap_and(usable.get(), core->cpuset, owned.get());
    if (hwloc_bitmap_iszero(usable.get()) != 0) continue;
    const int numa_node = hwloc_bitmap_first(core->nodeset);
    Core& entry = cores_.emplace_back();
    entry.cpu = hwloc_bitmap_first(usable.get());
    if (numa_node >= 0) entry.numa_node = numa_node;
  }
}

CorePool::Bitmap CorePool::widen_to_step(const std::optional<std::string>& step_cores) const {
  hwloc_topology_t topology = topology_.get();
  Bitmap owned(hwloc_bitmap_alloc());
  hwloc_get_cpubind(topology, owned.get(), HWLOC_CPUBIND_THREAD);
  const Bitmap numbers(hwloc_bitmap_alloc());
  if (!step_cores || hwloc_bitmap_list_sscanf(numbers.get(), step_cores->c_str()) != 0) return owned;
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, core_depth(topology), core));) {
    if (hwloc_bitmap_isset(numbers.get(), core->logical_index) != 0)
      hwloc_bitmap_or(owned.get(), owned.get(), core->cpuset);
  }
  // The kernel cuts this down to the step's cpuset, so what it then reports is what we really have.
  hwloc_set_cpubind(topology, owned.get(), HWLOC_CPUBIND_THREAD);
  hwloc_get_cpubind(topology, owned.get(), HWLOC_CPUBIND_THREAD);
  return owned;
}

std::shared_ptr<const CorePool::Core> CorePool::bind_thread(std::optional<int> numa_node) {
  const std::lock_guard lock(mutex_);
  const auto cost = [&](const Core& core) { return std::pair(core.users.load(), core.numa_node != numa_node); };
  const auto best = std::min_element(cores_.begin(), cores_.end(), [&](auto& a, auto& b) { return cost(a) < cost(b); });
  if (best == cores_.end()) return nullptr;
  const Bitmap cpu(hwloc_bitmap_alloc());
  hwloc_bitmap_only(cpu.get(), best->cpu);
  if (hwloc_set_cpubind(topology_.get(), cpu.get(), HWLOC_CPUBIND_THREAD) != 0) return nullptr;
  ++best->users;
  return {&*best, [best](const Core*) { --best->users; }};
}

}  // namespace rdma_probe::agent
