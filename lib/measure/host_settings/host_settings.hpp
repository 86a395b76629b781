#pragma once

#include <optional>
#include <vector>

#include "model/inventory.hpp"

// Reads what the judge compares between like nodes, where the inventory does not hold it already. None of it needs
// root. Each function waits for other locks in the kernel, and may block for ever when a driver hangs.
namespace rdma_probe::host_settings {

using HostSettings = std::vector<HostSetting>;

// The kernel and its modules. `memlock_bytes` is the job's limit on locked memory, where it has one.
HostSettings read_system_settings(const Inventory& node, std::optional<std::uint64_t> memlock_bytes);
// The Ethernet links under the active ports.
HostSettings read_link_settings(const Inventory& node);
// The NVLinks of those NVIDIA GPUs that this process may use.
HostSettings read_nvlink_settings(const Inventory& node);

// Adds a value, if it is known. Devices that have the same one share an entry.
void note_setting(HostSettings& settings, Setting name, const std::optional<std::string>& value,
                  const std::string& device = "");

}  // namespace rdma_probe::host_settings
