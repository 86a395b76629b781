#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "report/export/healthy_nics.hpp"
#include "report/export/nic_exports.hpp"

namespace rdma_probe {
namespace {

std::string export_line(std::string_view variable, const std::string& value) {
  return fmt::format("export {}={}\n", variable, shell_quote(value));
}

// The variables are lists with no way to escape their own punctuation.
bool fits_in_list(const std::string& name) {
  return name.find_first_of(",:") == std::string::npos && !name.starts_with('^') && printable(name) == name;
}

// By name, the NICs that are healthy on every node that has them.
std::map<std::string, std::vector<NicRef>> healthy_everywhere(const Report& report, bool tcp,
                                                              const std::optional<std::string>& only_node,
                                                              std::vector<std::string>& warnings) {
  const HealthyNics healthy(report);
  std::map<std::string, std::vector<NicRef>> by_name;
  for (const std::uint32_t node : healthy.usable_nodes(only_node, warnings)) {
    for (NicRef nic{node, 0}; nic.nic < report.nodes[node].devices.size(); ++nic.nic) {
      const ReportDevice& device = report.device(nic);
      by_name[tcp ? device.name : fmt::format("{}:{}", device.name, device.port)].push_back(nic);
    }
  }
  std::erase_if(by_name, [&](const auto& entry) {
    const std::vector<NicRef>& nics = entry.second;
    const auto good = std::count_if(nics.begin(), nics.end(), [&](NicRef nic) { return healthy.contains(nic); });
    const bool fits = fits_in_list(report.device(nics.front()).name);
    if (!fits)
      warnings.push_back(fmt::format("'{}' is left out, because its name cannot be put in a list", entry.first));
    if (good > 0 && good < std::ssize(nics)) {
      warnings.push_back(
          fmt::format("{} is left out for all nodes; --node NAME gives one node's own lines", entry.first));
    }
    return !fits || good < std::ssize(nics);
  });
  if (by_name.empty()) throw Error("no device is healthy on every node; choose one node with --node NAME");
  return by_name;
}

// InfiniBand and EFA need no index.
std::string gid_lines(const Report& report, const std::vector<NicRef>& nics, std::vector<std::string>& warnings) {
  std::set<int> indexes;
  for (const NicRef nic : nics) {
    const ReportDevice& device = report.device(nic);
    if (device.kind.value_or("roce") != "roce") continue;
    for (const UsedAddress& address : device.addresses) {
      if (address.gid_index) indexes.insert(*address.gid_index);
    }
  }
  if (indexes.size() > 1) warnings.emplace_back("no one GID index is right on every NIC, so none is set");
  if (indexes.size() != 1) return "";
  const std::string index = std::to_string(*indexes.begin());
  return export_line("NCCL_IB_GID_INDEX", index) + export_line("UCX_IB_GID_INDEX", index);
}

}  // namespace

std::string export_nccl(const Report& report, const std::optional<std::string>& node,
                        std::vector<std::string>& warnings) {
  const bool tcp = !report.trials().empty() && report.trials().front().measurement.transport == Transport::tcp;
  std::vector<std::string> names;
  std::vector<NicRef> nics;
  for (const auto& [name, of_that_name] : healthy_everywhere(report, tcp, node, warnings)) {
    names.push_back(name);
    nics.insert(nics.end(), of_that_name.begin(), of_that_name.end());
  }
  std::sort(names.begin(), names.end(), natural_less);
  if (report.device(nics.front()).kind == "efa") {
    warnings.emplace_back("NCCL reaches EFA through its libfabric plugin, which does not read NCCL_IB_HCA");
  }
  const std::string list = join(names, ",");
  // Without the '=', NCCL matches prefixes, and mlx5_1 would bring a faulty mlx5_10 back in.
  return export_line(tcp ? "NCCL_SOCKET_IFNAME" : "NCCL_IB_HCA", "=" + list) + export_line("UCX_NET_DEVICES", list) +
         gid_lines(report, nics, warnings);
}

}  // namespace rdma_probe
