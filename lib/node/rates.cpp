#include "node/rates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace rdma_probe::node {
namespace {

// InfiniBand's rates up to FDR are named before encoding; later ones, and Ethernet's, after it.
double encoding_share(const Nic& nic) {
  if (nic.kind != NicKind::infiniband || nic.lanes.empty()) return 1;
  if (nic.lanes.ends_with("FDR")) return 14.0625 / 14 * 64 / 66;
  const bool eight_in_ten = nic.lanes.ends_with("X") || nic.lanes.ends_with("SDR") || nic.lanes.ends_with("DDR") ||
                            nic.lanes.ends_with("QDR");
  return eight_in_ten ? 0.8 : 1;
}

double payload_share(const Nic& nic) {
  constexpr double ethernet_frame = 38;  // preamble, header, checksum and gap
  constexpr double tcp_ip = 52;          // with timestamps
  const auto share = [](double payload, double headers) { return payload / (payload + headers); };
  switch (nic.kind) {
    case NicKind::infiniband:
      return share(nic.mtu_bytes.value_or(4096), 26);  // LRH, BTH and both checksums
    case NicKind::roce:
      return share(nic.mtu_bytes.value_or(4096), ethernet_frame + 44);  // IPv4, UDP, BTH and ICRC
    case NicKind::ethernet:
      return share(std::max(nic.mtu_bytes.value_or(9000) - tcp_ip, 1.0), ethernet_frame + tcp_ip);
    case NicKind::iwarp:
      return share(nic.mtu_bytes.value_or(4096), ethernet_frame + tcp_ip + 20);  // MPA and DDP
    default:
      return 1;
  }
}

std::uint32_t members_in_use(const Nic& nic) {
  if (!nic.bond || !nic.bond->spreads_traffic()) return 1;
  const auto& members = nic.bond->members;
  const auto up = std::count_if(members.begin(), members.end(), [](const BondMember& member) { return member.up; });
  return std::max(static_cast<std::uint32_t>(up), 1U);
}

bool trained_below(const PcieLink& link, const std::optional<PcieLink>& most) {
  return most && (link.speed_gtps < most->speed_gtps || link.width < most->width);
}

}  // namespace

std::optional<double> link_payload_gbps(const Nic& nic) {
  if (!nic.rate_gbps) return std::nullopt;
  return *nic.rate_gbps * encoding_share(nic) * payload_share(nic);
}

double pcie_payload_gbps(const PcieLink& link) {
  const double encoding = link.speed_gtps < 8 ? 0.8 : link.speed_gtps < 64 ? 128.0 / 130 : 242.0 / 256;
  // 512-byte packets, the largest that servers use, so that this stays an upper bound.
  constexpr double packet_share = 512.0 / (512 + 24);
  return link.speed_gtps * link.width * encoding * packet_share;
}

std::optional<double> line_rate_gbps(const Nic& nic) {
  const auto link = link_payload_gbps(nic);
  const auto pcie = nic.pci ? narrowest_pcie_link(*nic.pci) : std::nullopt;
  if (!link || !pcie) return link;
  return std::min(*link, pcie_payload_gbps(*pcie));
}

// A hash picks the member at each end, and only flows between every two members are sure to fill them all. With two
// members, 16 queue pairs would miss that in one connection of 25, and 32 miss it in one of 2,500.
std::uint32_t queue_pairs_to_fill(const Nic& nic) { return members_in_use(nic) > 1 ? 16 * members_in_use(nic) : 1; }

PcieLink common_pcie_link(const PcieLink& left, const PcieLink& right) {
  return {std::min(left.speed_gtps, right.speed_gtps), std::min(left.width, right.width)};
}

std::optional<PcieLink> narrowest_pcie_link(const PciFunction& pci) {
  std::optional<PcieLink> narrowest = pci.link;
  for (const PcieUplink& uplink : pci.uplinks) {
    if (!narrowest || pcie_payload_gbps(uplink.link) < pcie_payload_gbps(*narrowest)) narrowest = uplink.link;
  }
  return narrowest;
}

bool pcie_degraded(const PciFunction& pci) { return pci.link && trained_below(*pci.link, pci.max_link); }

const PcieUplink* degraded_uplink(const PciFunction& pci) {
  const auto found = std::find_if(pci.uplinks.begin(), pci.uplinks.end(),
                                  [](const PcieUplink& uplink) { return trained_below(uplink.link, uplink.max_link); });
  return found == pci.uplinks.end() ? nullptr : &*found;
}

std::string describe_degraded_uplink(const PcieUplink& uplink) {
  return fmt::format("the PCIe link of switch {} is {}, not {}", uplink.bridge, describe_pcie_link(uplink.link),
                     describe_pcie_link(uplink.max_link.value_or(uplink.link)));
}

std::optional<std::string> narrow_gpu_link(const PciFunction& gpu) {
  if (gpu.link && gpu.max_link && gpu.slot_link) {
    const int width = std::min(gpu.max_link->width, gpu.slot_link->width);
    if (gpu.link->width < width)
      return fmt::format("the PCIe link of GPU {} is x{}, not x{}", gpu.address, gpu.link->width, width);
  }
  for (const PcieUplink& uplink : gpu.uplinks) {
    if (!uplink.max_link || uplink.link.width >= uplink.max_link->width) continue;
    return fmt::format("the PCIe link of switch {} above GPU {} is x{}, not x{}", uplink.bridge, gpu.address,
                       uplink.link.width, uplink.max_link->width);
  }
  return std::nullopt;
}

std::vector<std::string> narrow_gpu_links(const Inventory& node) {
  std::vector<std::string> reasons;
  for (const auto* gpus : {&node.gpus, &node.amd_gpus}) {
    for (const InventoryGpu& gpu : *gpus) {
      auto reason = gpu.function ? narrow_gpu_link(*gpu.function) : std::nullopt;
      if (reason) reasons.push_back(std::move(*reason));
    }
  }
  return reasons;
}

std::vector<std::uint32_t> pcie_sharing_groups(const Inventory& node) {
  struct SharedLink {
    std::uint32_t first = 0;
    double spare_gbps = 0;
  };
  std::map<std::string, SharedLink> links;  // by the device at the lower end
  std::vector<std::vector<const SharedLink*>> paths(node.nics.size());
  for (std::uint32_t index = 0; index < node.nics.size(); ++index) {
    const Nic& nic = node.nics[index].nic;
    if (!nic.is_rdma() || !nic.pci || !nic.rate_gbps || nic.management_only) continue;
    const auto cross = [&](const std::string& function, const PcieLink& link) {
      const std::string device = function.substr(0, function.rfind('.'));
      SharedLink& shared = links.try_emplace(device, SharedLink{index, pcie_payload_gbps(link)}).first->second;
      shared.spare_gbps -= line_rate_gbps(nic).value_or(0);
      paths[index].push_back(&shared);
    };
    for (const PcieUplink& uplink : nic.pci->uplinks) cross(uplink.bridge, uplink.link);
    if (nic.pci->link) cross(nic.pci->physical_address(), *nic.pci->link);
  }
  std::vector<std::uint32_t> groups(node.nics.size());
  std::iota(groups.begin(), groups.end(), 0);
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const auto full =
        std::find_if(paths[index].begin(), paths[index].end(), [](auto link) { return link->spare_gbps < 0; });
    if (full != paths[index].end()) groups[index] = (*full)->first;
  }
  return groups;
}

std::string describe_pcie_link(const PcieLink& link) {
  return fmt::format("{:g} GT/s x{}", link.speed_gtps, link.width);
}

}  // namespace rdma_probe::node
