#pragma once

// What NCCL will make of a node's interfaces and settings, as far as that needs no GPU. It follows NCCL 2.28 and later.

#include "model/inventory.hpp"
#include "node/nccl_settings.hpp"

namespace rdma_probe::node {

// The interface and address on which it would start, in this process's network namespace.
Bootstrap choose_bootstrap(const NcclSettings& settings);
// The setting that keeps it from all of these RDMA NICs, if any of them is active.
std::optional<NcclSetting> setting_against_rdma(const NcclSettings& settings, const std::vector<InventoryNic>& nics);
// Marks the plain interfaces that its sockets would and would not use, and lists the setting that says so.
void follow_socket_settings(const NcclSettings& settings, Inventory& inventory);

}  // namespace rdma_probe::node
