#include <algorithm>
#include <cstdlib>
#include <map>

#include "node/cpu_model.hpp"
#include "node/topology.hpp"

namespace rdma_probe::node {
namespace {

// Numbers things from 0 in the order in which cores meet them, so that those without a core are not counted.
class Numbering {
 public:
  std::optional<int> of(hwloc_obj_t object) {
    if (object == nullptr) return std::nullopt;
    return numbers_.try_emplace(object, static_cast<int>(numbers_.size())).first->second;
  }

 private:
  std::map<hwloc_obj_t, int> numbers_;
};

hwloc_obj_t numa_domain_of(hwloc_obj_t core) {
  hwloc_obj_t domain = core;
  while (domain != nullptr && domain->memory_arity == 0) domain = domain->parent;
  return domain;
}

#if HWLOC_API_VERSION >= 0x00020400
// Where no CoreType was recorded, Intel's E-cores are the kind of core without threads beside a kind with them.
bool is_of_atom_kind(const Topology& topology, hwloc_obj_t core, bool intel_client) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology.get(), core->cpuset, 0);
  if (kind < 0) return false;
  const Bitmap cpus = new_bitmap();
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  hwloc_cpukinds_get_info(topology.get(), kind, cpus.get(), nullptr, &count, &infos, 0);
  for (unsigned i = 0; i < count; ++i) {
    if (std::string_view(infos[i].name) == "CoreType") return std::string_view(infos[i].value) == "IntelAtom";
  }
  const auto has_threads = [&](hwloc_const_cpuset_t set) {
    return hwloc_bitmap_weight(set) > hwloc_get_nbobjs_inside_cpuset_by_type(topology.get(), set, HWLOC_OBJ_CORE);
  };
  return intel_client && !has_threads(cpus.get()) && has_threads(hwloc_get_root_obj(topology.get())->cpuset);
}
#else
bool is_of_atom_kind(const Topology&, hwloc_obj_t, bool) { return false; }
#endif

std::vector<Core> read_cores(const Topology& topology, const std::vector<int>& atom_cpus, bool intel_client) {
  Numbering packages;
  Numbering caches;
  Numbering domains;
  std::vector<Core> cores;
  for (hwloc_obj_t core : topology.objects(HWLOC_OBJ_CORE)) {
    const int threads = hwloc_get_nbobjs_inside_cpuset_by_type(topology.get(), core->cpuset, HWLOC_OBJ_PU);
    if (threads <= 0) continue;
    const auto above = [&](hwloc_obj_type_t type) {
      return hwloc_get_ancestor_obj_by_type(topology.get(), type, core);
    };
    const bool atom = atom_cpus.empty()
                          ? is_of_atom_kind(topology, core, intel_client)
                          : std::count(atom_cpus.begin(), atom_cpus.end(), hwloc_bitmap_first(core->cpuset)) > 0;
    cores.push_back({threads, packages.of(above(HWLOC_OBJ_PACKAGE)).value_or(0), caches.of(above(HWLOC_OBJ_L3CACHE)),
                     domains.of(numa_domain_of(core)), atom});
  }
  if (std::all_of(cores.begin(), cores.end(), [](const Core& core) { return core.efficiency; })) {
    for (Core& core : cores) core.efficiency = false;
  }
  return cores;
}

// slurmd's rule: groups directly under the machine are boards.
int count_boards(const Topology& topology) {
  hwloc_obj_t first = hwloc_get_root_obj(topology.get())->first_child;
  if (first == nullptr || first->type != HWLOC_OBJ_GROUP) return 1;
  return static_cast<int>(hwloc_get_nbobjs_by_depth(topology.get(), first->depth));
}

std::string model_in_topology(const Topology& topology) {
  auto holders = topology.objects(HWLOC_OBJ_PACKAGE);
  holders.push_back(hwloc_get_root_obj(topology.get()));
  for (hwloc_obj_t holder : holders) {
    std::string model = arm_core_name(info_of(holder, "CPUImplementer"), info_of(holder, "CPUPart"));
    if (model.empty()) model = info_of(holder, "CPUModel");
    if (!model.empty()) return model;
  }
  return "";
}

std::string cpu_list_text(hwloc_const_cpuset_t cpus) {
  char* text = nullptr;
  if (hwloc_bitmap_list_asprintf(&text, cpus) < 0) return "";
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return text;
}

}  // namespace

std::vector<int> cores_within(const Topology& topology, hwloc_const_cpuset_t cpus) {
  std::vector<int> cores;
  int index = 0;
  for (hwloc_obj_t core : topology.objects(HWLOC_OBJ_CORE)) {
    if (hwloc_bitmap_iszero(core->cpuset) != 0) continue;
    if (hwloc_bitmap_intersects(core->cpuset, cpus) != 0) cores.push_back(index);
    ++index;
  }
  return cores;
}

std::optional<int> package_of_cpus(const Topology& topology, hwloc_const_cpuset_t cpus) {
  int index = 0;
  for (hwloc_obj_t package : topology.objects(HWLOC_OBJ_PACKAGE)) {
    if (hwloc_bitmap_iszero(package->cpuset) != 0) continue;
    if (hwloc_bitmap_iszero(cpus) == 0 && hwloc_bitmap_isincluded(cpus, package->cpuset) != 0) return index;
    ++index;
  }
  return std::nullopt;
}

void read_processors(const Topology& topology, const std::vector<int>& atom_cpus, NodeModel& model) {
  const std::string name = model_in_topology(topology);
  const bool intel_client = name.find("Intel(R) Core") != std::string::npos;
  model.cpus = {name, count_boards(topology), read_cores(topology, atom_cpus, intel_client)};
  for (hwloc_obj_t node : topology.objects(HWLOC_OBJ_NUMANODE)) {
    model.numa_nodes.push_back({static_cast<int>(node->os_index), node->attr->numanode.local_memory,
                                cpu_list_text(node->cpuset), package_of_cpus(topology, node->cpuset),
                                node->subtype != nullptr && std::string_view(node->subtype) == "GPUMemory"});
  }
}

}  // namespace rdma_probe::node
