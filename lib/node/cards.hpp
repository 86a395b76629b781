#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/nic.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

// Slot names by the address of the device in them, which has no function number: "0000:17:00".
using PciSlots = std::map<std::string, std::string>;
PciSlots read_pci_slots(const Path& sysroot);

// What the RDMA device's own folder tells.
CardIdentity read_card_identity(const SysfsFolder& device, const std::optional<PciFunction>& pci);
// Adds what is slow to read and holds until the next boot: the slot, and for root the vital product data and ACS bits.
void read_lasting_facts(const Path& function_folder, const PciSlots& slots, Nic& nic);
// Takes those from an earlier reading of the same card, which root may have made.
void keep_lasting_facts(const Nic& earlier, Nic& nic);

// Sets `management_only` where only the node's other ports, or the lack of vital product data, show it.
void mark_management_ports(std::vector<Nic>& nics, const Path& sysroot);

// "ConnectX-7, board MT_0000000838, GUID ..., firmware 28.39.1002, PCI 0000:18:00.0, slot 4, serial MT2312X00001".
// Empty where nothing is known.
std::string describe_card(const Nic& nic);

}  // namespace rdma_probe::node
