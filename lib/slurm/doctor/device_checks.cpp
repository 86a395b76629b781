#include <infiniband/verbs.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/paths.hpp"
#include "node/host_support.hpp"

namespace rdma_probe::doctor {
namespace {

// Below this a default run on a node with many NICs cannot register its buffers.
constexpr std::uint64_t least_memlock_bytes = 64 << 20;

std::set<std::string> devices_with_a_provider() {
  std::set<std::string> names;
  int count = 0;
  if (ibv_device** devices = ibv_get_device_list(&count)) {
    for (int i = 0; i < count; ++i) names.insert(ibv_get_device_name(devices[i]));
    ibv_free_device_list(devices);
  }
  return names;
}

std::optional<CheckLine> check_device(const std::string& name, const Path& sysroot) {
  const Path verbs = sysroot / "sys/class/infiniband_verbs";
  const auto entries = list_folder(verbs);
  const auto entry = std::find_if(entries.begin(), entries.end(), [&](const std::string& candidate) {
    return read_attribute(verbs / candidate / "ibdev") == name;
  });
  if (entry == entries.end())
    return {{CheckStatus::problem, fmt::format("programs cannot use {}", name), "modprobe ib_uverbs"}};
  const Path file = sysroot / "dev/infiniband" / *entry;
  if (!open_to_everyone(file, std::filesystem::perms::others_read | std::filesystem::perms::others_write)) {
    return {{CheckStatus::problem, fmt::format("ordinary users cannot open {} for {}", file.string(), name),
             "install rdma-core, whose udev rules give it mode 0666"}};
  }
  if (sysroot == "/" && !devices_with_a_provider().contains(name)) {
    return {{CheckStatus::problem, fmt::format("libibverbs has no driver for {}", name),
             "install ibverbs-providers, or the vendor's own libibverbs"}};
  }
  return std::nullopt;
}

// The hard limit as /proc spells it, if slurmd runs here.
std::optional<std::string> slurmd_memlock(const Path& sysroot) {
  constexpr std::string_view label = "Max locked memory";
  for (const std::string& pid : list_folder(sysroot / "proc")) {
    if (!parse_number<int>(pid) || read_attribute(sysroot / "proc" / pid / "comm") != "slurmd") continue;
    for (const std::string& line : split(read_attribute(sysroot / "proc" / pid / "limits").value_or(""), "\n")) {
      if (!line.starts_with(label)) continue;
      if (const auto limits = split(line.substr(label.size()), " "); limits.size() > 1) return limits[1];
    }
  }
  return std::nullopt;
}

bool propagates_memlock(const nodeconf::SlurmConfig& config) {
  const auto covers = [](const std::string& list) {
    const auto names = split(to_upper(list), ",");
    return std::any_of(names.begin(), names.end(), [](const auto& name) { return name == "MEMLOCK" || name == "ALL"; });
  };
  if (const auto exceptions = config.value("PropagateResourceLimitsExcept")) return !covers(*exceptions);
  return covers(config.value("PropagateResourceLimits").value_or("ALL"));
}

}  // namespace

CheckLines check_devices(const std::vector<Nic>& ports, const Path& sysroot) {
  if (ports.empty()) return {{CheckStatus::skipped, "this node has no RDMA device; nodes like it are probed over TCP"}};
  std::vector<std::string> active;
  for (const Nic& port : ports) {
    if (port.active()) active.push_back(port.name);
  }
  if (active.empty()) {
    return {{CheckStatus::problem, "no RDMA port is active",
             "see 'rdma-probe devices', then the cables, the interfaces and the subnet manager"}};
  }
  CheckLines seen;
  for (const std::string& name : std::set(active.begin(), active.end())) {
    if (auto fault = check_device(name, sysroot)) seen.push_back(std::move(*fault));
  }
  if (!seen.empty()) return seen;
  return {
      {CheckStatus::ok, fmt::format("{} of {} RDMA ports are active and open to all", active.size(), ports.size())}};
}

CheckLines check_memlock(const std::optional<SlurmSite>& slurm, const Path& sysroot) {
  const auto slurmd = slurmd_memlock(sysroot);
  const auto limit_bytes = slurmd ? parse_number<std::uint64_t>(*slurmd) : node::memlock_limits().hard_bytes;
  CheckLine limit{CheckStatus::ok, fmt::format("the hard limit of {} on locked memory is {}",
                                               slurmd ? "slurmd" : "this shell", node::describe_memlock(limit_bytes))};
  if (limit_bytes) {
    limit.status = *limit_bytes < least_memlock_bytes ? CheckStatus::problem : CheckStatus::warning;
    limit.fix = slurmd ? "set LimitMEMLOCK=infinity in slurmd's systemd unit, and restart it"
                       : "add '* - memlock unlimited' to /etc/security/limits.conf, and log in again";
  }
  CheckLines seen{limit};
  if (slurmd && slurm && propagates_memlock(slurm->config)) {
    seen.push_back({CheckStatus::warning,
                    "jobs get their submitter's soft limit, which the probe raises but MPI may not",
                    slurm->config.value("PropagateResourceLimits")
                        ? "leave MEMLOCK and ALL out of PropagateResourceLimits in slurm.conf"
                        : "add MEMLOCK to PropagateResourceLimitsExcept in slurm.conf"});
  }
  if (slurm) check_repeated_list(slurm->config, "PropagateResourceLimitsExcept", seen);
  return seen;
}

}  // namespace rdma_probe::doctor
