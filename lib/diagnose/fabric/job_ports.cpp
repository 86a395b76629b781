#include <algorithm>
#include <tuple>

#include "fabric/steps.hpp"
#include "node/nccl_settings.hpp"

namespace rdma_probe::fabric {
namespace {

bool shares_cable(const Nic& left, const Nic& right) {
  if (!left.pci || !right.pci || (!left.pci->physical_function && !right.pci->physical_function)) return false;
  return left.port == right.port && left.pci->physical_address() == right.pci->physical_address();
}

// One function tests a cable: one that is set up for traffic, the physical one if it is, or else the first.
bool is_spare_function(const Inventory& node, const InventoryNic& entry) {
  const auto rank = [](const InventoryNic& each) {
    const auto address = node::best_address(each.nic);
    const bool set_up =
        each.nic.active() && !each.unusable && address && !node::is_link_local(each.nic.addresses[*address]);
    return std::tuple(!set_up, each.nic.pci && each.nic.pci->physical_function, &each);
  };
  return std::any_of(node.nics.begin(), node.nics.end(), [&](const InventoryNic& other) {
    return other.nic.is_rdma() && other.used_by_job != false && shares_cable(other.nic, entry.nic) &&
           rank(other) < rank(entry);
  });
}

}  // namespace

void keep_job_ports(Fabric& fabric) {
  for (Port& port : fabric.ports) {
    port.named_by_job =
        port.entry->used_by_job == true && node::hca_list_names(fabric.nodes[port.ref.node], port.nic());
  }
  std::erase_if(fabric.ports, [&](const Port& port) {
    if (port.named_by_job) return false;
    return port.entry->used_by_job == false || port.nic().management_only ||
           is_spare_function(fabric.nodes[port.ref.node], *port.entry);
  });
}

}  // namespace rdma_probe::fabric
