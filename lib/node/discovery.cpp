#include "node/discovery.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "node/cpu_model.hpp"
#include "node/fabric.hpp"
#include "node/gpus.hpp"
#include "node/topology.hpp"

namespace rdma_probe::node {
namespace {

// hwloc assumes a machine of its own when it finds no CPUs, so a sysroot without them is not shown to it.
std::optional<Topology> load_topology(const Source& source, bool with_io) {
  if (source.xml) return Topology::from_xml(*source.xml);
  if (list_folder(source.sysroot / "sys/devices/system/cpu").empty()) return std::nullopt;
  return Topology::from_sysroot(source.sysroot, with_io);
}

void place_gpus(const Topology& topology, const Path& sysroot, NodeModel& model) {
  const Bitmap cpus = new_bitmap();
  for (Gpu& gpu : model.gpus) {
    const Path list = sysroot / "sys/bus/pci/devices" / gpu.pci.address / "local_cpulist";
    hwloc_bitmap_zero(cpus.get());
    for (const int cpu : parse_cpu_list(read_attribute(list).value_or(""))) hwloc_bitmap_set(cpus.get(), cpu);
    hwloc_bitmap_and(cpus.get(), cpus.get(), hwloc_get_root_obj(topology.get())->cpuset);
    if (hwloc_bitmap_iszero(cpus.get()) != 0) {
      hwloc_obj_t node = gpu.numa_node ? hwloc_get_numanode_obj_by_os_index(topology.get(), *gpu.numa_node) : nullptr;
      hwloc_bitmap_copy(cpus.get(), (node != nullptr ? node : hwloc_get_root_obj(topology.get()))->cpuset);
    }
    gpu.cores = cores_within(topology, cpus.get());
    gpu.package = package_of_cpus(topology, cpus.get());
  }
}

std::optional<std::uint64_t> memory_in_meminfo(const Path& sysroot, Problems& problems) {
  const SysfsFolder proc(sysroot / "proc", problems);
  const auto meminfo = proc.text("meminfo");
  if (!meminfo) return std::nullopt;
  const std::string total = find_field(*meminfo, "MemTotal", ':').value_or("");
  const auto kib =
      total.ends_with(" kB") ? parse_number<std::uint64_t>(total.substr(0, total.size() - 3)) : std::nullopt;
  if (kib > 0U && kib < std::uint64_t{1} << 50) return *kib * 1024;
  problems.push_back(fmt::format("{}/meminfo has no valid MemTotal line", proc.path().string()));
  return std::nullopt;
}

// MemTotal includes the memory of GPUs that appear as NUMA nodes, which hwloc leaves out or marks.
void total_memory(NodeModel& model, std::optional<std::uint64_t> meminfo_bytes) {
  std::uint64_t host_bytes = 0;
  for (const NumaNode& node : model.numa_nodes) host_bytes += node.gpu_memory ? 0 : node.memory_bytes;
  model.memory_bytes = host_bytes == 0 ? meminfo_bytes : std::min(host_bytes, meminfo_bytes.value_or(host_bytes));
}

// Only on Arm does cpuinfo say more than hwloc has taken from it, and on x86 it is slow to read.
void complete_cpu_model(Cpus& cpus, const Path& sysroot) {
  const auto mentions = [&](const char* word) { return cpus.model.find(word) != std::string::npos; };
  if (is_live(sysroot) && (mentions("Intel") || mentions("INTEL") || mentions("AMD"))) return;
  const std::string model = cpu_model_in_cpuinfo(read_attribute(sysroot / "proc/cpuinfo").value_or(""));
  if (!model.empty()) cpus.model = model;
}

void read_sysroot(const Source& source, const std::optional<Topology>& topology, NodeModel& model) {
  const Path& sysroot = source.sysroot;
  model.machine_id = read_machine_id(sysroot);
  complete_cpu_model(model.cpus, sysroot);
  Problems problems;
  if (model.gpus.empty()) {
    model.gpus = find_gpus(sysroot, problems);
    if (topology) place_gpus(*topology, sysroot, model);
  }
  ask_gpu_drivers(model.gpus, sysroot, problems);
  for (const int index : gpu_memory_numa_nodes(sysroot)) {
    for (NumaNode& node : model.numa_nodes) node.gpu_memory = node.gpu_memory || node.index == index;
  }
  total_memory(model, memory_in_meminfo(sysroot, problems));
  if (!problems.empty()) throw Error("{}", problems.front());
  read_ports(model, sysroot, patient_port_limit, false);
}

NodeModel build_model(const Source& source, const std::optional<Topology>& topology) {
  NodeModel model{.from_xml = source.xml.has_value()};
  if (topology) {
    const auto atoms =
        source.has_sysroot() ? read_attribute(source.sysroot / "sys/devices/cpu_atom/cpus") : std::nullopt;
    read_processors(*topology, parse_cpu_list(atoms.value_or("")), model);
    if (source.xml) read_io_devices(*topology, model);
  }
  total_memory(model, std::nullopt);
  if (source.has_sysroot()) read_sysroot(source, topology, model);
  return model;
}

}  // namespace

Source source_from_options(const std::optional<std::string>& xml, const std::optional<std::string>& sysroot) {
  Source source{.xml = xml};
  if (!sysroot) return source;
  source.sysroot = xml && is_live(*sysroot) ? "/." : *sysroot;
  std::error_code ignored;
  if (!is_directory(Path(*sysroot), ignored)) throw UsageError("the sysroot '{}' is not a folder", *sysroot);
  if (!is_directory(source.sysroot / "sys", ignored) && is_directory(source.sysroot / "class", ignored)) {
    throw UsageError("the sysroot '{}' is a sysfs itself; give the folder above it, which holds sys/", *sysroot);
  }
  return source;
}

void require_readable(const NodeModel& model) {
  if (model.unreadable.empty()) return;
  const std::size_t others = model.unreadable.size() - 1;
  throw Error("{}{}", model.unreadable.front(), others > 0 ? fmt::format(" (and {} more like it)", others) : "");
}

NodeModel discover_node(const Source& source) { return build_model(source, load_topology(source, false)); }

NodeCapture capture_node(const Source& source) {
  const auto topology = load_topology(source, true);
  return {build_model(source, topology), topology ? topology->xml() : ""};
}

}  // namespace rdma_probe::node
