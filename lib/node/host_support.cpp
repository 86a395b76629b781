#include "node/host_support.hpp"

#include <sys/resource.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace rdma_probe::node {
namespace {

// RDMA drivers have taken dma-buf descriptors since Linux 5.12. Distributions have added that to older kernels.
std::optional<bool> kernel_has_rdma_dmabuf(const Path& sysroot) {
  const std::string release = read_attribute(sysroot / "proc/sys/kernel/osrelease").value_or("");
  const auto parts = split(release, ".-");
  if (parts.size() < 2) return std::nullopt;
  const auto major = parse_number<int>(parts[0]);
  const auto minor = parse_number<int>(parts[1]);
  if (!major || !minor) return std::nullopt;
  return std::pair(*major, *minor) >= std::pair(5, 12) ? std::optional(true) : std::nullopt;
}

}  // namespace

MemlockLimits memlock_limits() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const auto finite = [](rlim_t value) {
    return value == RLIM_INFINITY ? std::nullopt : std::optional<std::uint64_t>(value);
  };
  return {finite(limit.rlim_cur), finite(limit.rlim_max)};
}

std::string describe_memlock(std::optional<std::uint64_t> limit_bytes) {
  return limit_bytes ? format_size(*limit_bytes) : "unlimited";
}

GpuDirectSupport gpu_direct_support(const Path& sysroot) {
  const std::string modules = "\n" + read_attribute(sysroot / "proc/modules").value_or("");
  const auto loaded = [&](const std::string& module) {
    std::error_code ignored;
    return modules.find("\n" + module + " ") != std::string::npos || exists(sysroot / "sys/module" / module, ignored);
  };
  GpuDirectSupport support{.gdrcopy = loaded("gdrdrv")};
  for (const char* module : {"nv_peer_mem", "efa_nv_peermem", "nvidia_peermem"}) {
    if (loaded(module)) support.peer_memory_module = module;
  }
  // amdgpu registers itself as a peer-memory client, without a module of its own.
  if (!list_folder(sysroot / "sys/kernel/mm/memory_peers/amdkfd").empty()) support.peer_memory_module = "amdgpu";
  support.peer_memory = support.peer_memory_module.has_value();

  const std::string nvidia = read_attribute(sysroot / "proc/driver/nvidia/version").value_or("");
  const bool driver_exports = nvidia.find("Open Kernel Module") != std::string::npos || loaded("amdgpu");
  support.dmabuf = kernel_has_rdma_dmabuf(sysroot);
  if (support.dmabuf && !driver_exports) support.dmabuf = false;
  return support;
}

}  // namespace rdma_probe::node
