#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/model.hpp"

// The TCPX daemon's GPU-NIC topology file. The fields have the file's names.

namespace rdma_probe::gpu_nic {

struct GpuQueues {
  std::string gpu_pci_addr;
  std::vector<std::uint32_t> queue_ids;
  bool operator==(const GpuQueues&) const = default;
};

struct NicQueues {
  std::string ifname;
  std::string nic_pci_addr;
  std::vector<GpuQueues> gpu_infos;
  bool operator==(const NicQueues&) const = default;
};

struct GpuNicLayout {
  std::vector<NicQueues> gpu_rxq_configs;
  std::optional<std::int32_t> max_rx_rules;
  std::optional<std::int32_t> rss_set_size;
  std::optional<std::int32_t> tcpd_queue_size;
  std::optional<std::uint64_t> rx_pool_size;
  bool operator==(const GpuNicLayout&) const = default;
};

// From protobuf text format. Throws UsageError with `origin` and the line where the daemon could not read it either,
// where it names no NIC, and for an interface name that is unsafe in the daemon's shell commands.
GpuNicLayout parse_gpu_nic_layout(std::string_view text, std::string_view origin);
std::string format_gpu_nic_layout(const GpuNicLayout& layout);

// Gives each NVIDIA GPU to an interface on its PCIe switch, which splits queues 8 to 15 among its GPUs.
// Throws Error where there is no such GPU, or one has no such interface.
GpuNicLayout generate_gpu_nic_layout(const node::NodeModel& model);

// A sentence for each thing that is wrong within the layout.
std::vector<std::string> layout_faults(const GpuNicLayout& layout);
// A sentence for each thing that differs from the hardware.
std::vector<std::string> layout_mismatches(const GpuNicLayout& layout, const node::NodeModel& model);

}  // namespace rdma_probe::gpu_nic
