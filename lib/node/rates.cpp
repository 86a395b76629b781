#include "node/rates.hpp"

#include <fmt/format.h>

#include <algorithm>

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
  if (!link || !nic.pci || !nic.pci->link) return link;
  return std::min(*link, pcie_payload_gbps(*nic.pci->link));
}

bool pcie_degraded(const PciFunction& pci) {
  return pci.link && pci.max_link &&
         (pci.link->speed_gtps < pci.max_link->speed_gtps || pci.link->width < pci.max_link->width);
}

std::string describe_pcie_link(const PcieLink& link) {
  return fmt::format("{:g} GT/s x{}", link.speed_gtps, link.width);
}

}  // namespace rdma_probe::node
