#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "report/export/healthy_nics.hpp"
#include "report/export/nic_exports.hpp"

namespace rdma_probe::report {
namespace {

std::string export_line(std::string_view variable, const std::string& value) {
  return fmt::format("export {}={}\n", variable, shell_quote(value));
}

// The variables are lists with no way to escape their own punctuation.
bool fits_in_list(const std::string& name) {
  return name.find_first_of(",:") == std::string::npos && !name.starts_with('^') && printable(name) == name;
}

std::vector<NicRef> nics_to_list(const RunRecord& report, const std::optional<std::string>& only_node,
                                 std::vector<std::string>& warnings) {
  HealthyNics healthy(report);
  const std::vector<std::uint32_t> nodes = healthy.usable_nodes(only_node, warnings);
  healthy.keep_common(nodes, warnings);
  std::vector<NicRef> nics;
  std::set<std::string> unfit;
  for (const std::uint32_t node : nodes) {
    for (const NicRef nic : report.nics_of(node)) {
      if (!fits_in_list(report.nic(nic).name)) {
        unfit.insert(report.nic(nic).name);
      } else if (healthy.contains(nic)) {
        nics.push_back(nic);
      }
    }
  }
  for (const std::string& name : unfit)
    warnings.push_back(fmt::format("'{}' is left out: no list can hold its name", name));
  if (nics.empty()) throw Error("no healthy device has a name that a list can hold; rename them");
  return nics;
}

// InfiniBand and EFA need none of this. From 2.21 NCCL finds each port's GID by its family and version, IPv4 and RoCE
// v2 unless it is told otherwise, and its manual says not to set the index.
std::string gid_lines(const RunRecord& report, const std::vector<NicRef>& nics, std::vector<std::string>& warnings) {
  std::set<int> indexes;
  bool all_ipv6 = true;
  bool all_version_1 = true;
  for (const NicRef nic : nics) {
    const Nic& device = report.nic(nic);
    if (device.kind != NicKind::roce && device.kind != NicKind::other) continue;
    for (const std::uint32_t used : report.summary(nic).used_addresses) {
      const NicAddress& address = device.addresses[used];
      if (!address.gid_index) continue;
      indexes.insert(*address.gid_index);
      all_ipv6 = all_ipv6 && address.text.find(':') != std::string::npos;
      all_version_1 = all_version_1 && address.type == AddressType::roce_v1;
    }
  }
  if (indexes.empty()) return "";
  if (indexes.size() > 1) warnings.emplace_back("no one GID index is right on every NIC, so none is set for UCX");
  return (all_ipv6 ? export_line("NCCL_IB_ADDR_FAMILY", "AF_INET6") : "") +
         (all_version_1 ? export_line("NCCL_IB_ROCE_VERSION_NUM", "1") : "") +
         (indexes.size() == 1 ? export_line("UCX_IB_GID_INDEX", std::to_string(*indexes.begin())) : "");
}

}  // namespace

std::string export_nccl(const RunRecord& report, const std::optional<std::string>& node,
                        std::vector<std::string>& warnings) {
  const bool tcp = !report.trials.empty() && report.trials.front().measurement.transport == Transport::tcp;
  const std::vector<NicRef> nics = nics_to_list(report, node, warnings);
  std::set<std::string> distinct;
  for (const NicRef nic : nics) {
    const Nic& device = report.nic(nic);
    distinct.insert(tcp ? device.name : fmt::format("{}:{}", device.name, device.port));
  }
  std::vector<std::string> names(distinct.begin(), distinct.end());
  std::sort(names.begin(), names.end(), natural_less);
  if (report.nic(nics.front()).kind == NicKind::efa) {
    warnings.emplace_back("NCCL reaches EFA through its libfabric plugin, which does not read NCCL_IB_HCA");
  }
  const std::string list = join(names, ",");
  // Without the '=', NCCL matches prefixes, and mlx5_1 would bring a faulty mlx5_10 back in.
  return export_line(tcp ? "NCCL_SOCKET_IFNAME" : "NCCL_IB_HCA", "=" + list) + export_line("UCX_NET_DEVICES", list) +
         gid_lines(report, nics, warnings);
}

}  // namespace rdma_probe::report
