#include "node/cards.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "node/netdevs.hpp"
#include "node/pcie_path.hpp"

namespace rdma_probe::node {
namespace {

constexpr const char* manages_nvswitches = "it manages the NVSwitches";

// By vendor and device id.
constexpr std::pair<std::uint32_t, const char*> card_models[] = {
    {0x15b3'1003, "ConnectX-3"},    {0x15b3'1007, "ConnectX-3 Pro"}, {0x15b3'1011, "Connect-IB"},
    {0x15b3'1013, "ConnectX-4"},    {0x15b3'1015, "ConnectX-4 Lx"},  {0x15b3'1017, "ConnectX-5"},
    {0x15b3'1019, "ConnectX-5 Ex"}, {0x15b3'101b, "ConnectX-6"},     {0x15b3'101d, "ConnectX-6 Dx"},
    {0x15b3'101f, "ConnectX-6 Lx"}, {0x15b3'1021, "ConnectX-7"},     {0x15b3'1023, "ConnectX-8"},
    {0x15b3'1025, "ConnectX-9"},    {0x15b3'a2d6, "BlueField-2"},    {0x15b3'a2dc, "BlueField-3"},
    {0x14e4'1750, "BCM57508"},      {0x14e4'1760, "BCM57608"},       {0x8086'24f0, "Omni-Path 100"},
};

std::string model_name(const PciFunction& pci) {
  for (const auto& [known, name] : card_models) {
    if (known == pci.model_id()) return name;
  }
  return fmt::format("device {:04x}:{:04x}", pci.vendor_id, pci.device_id);
}

std::optional<std::string> slot_of(const PciFunction& pci, const PciSlots& slots) {
  // A card with a switch of its own is in the slot of one of the bridges above the function.
  std::vector<std::string> addresses = pci.bridges;
  addresses.push_back(pci.physical_address());
  for (auto address = addresses.rbegin(); address != addresses.rend(); ++address) {
    const auto slot = slots.find(address->substr(0, address->rfind('.')));
    if (slot != slots.end()) return slot->second;
  }
  return std::nullopt;
}

// The card serves four bytes at a time, so this stops where the read-only fields of any card have ended.
std::string read_vital_product_data(const Path& function_folder) {
  std::string bytes(1024, '\0');
  const Descriptor file(open((function_folder / "vpd").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  bytes.resize(std::max<ssize_t>(file ? read(file.get(), bytes.data(), bytes.size()) : 0, 0));
  return bytes;
}

// Sections have a tag and a 16-bit length. In the read-only one, each field has two letters and an 8-bit length.
std::optional<std::string> product_field(std::string_view data, std::string_view keyword) {
  constexpr std::size_t header_bytes = 3;
  constexpr std::uint8_t read_only_tag = 0x90;
  const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(data[at]); };
  const auto section_bytes = [&] { return std::size_t{byte(1)} | std::size_t{byte(2)} << 8; };
  while (data.size() >= header_bytes && byte(0) != read_only_tag) {
    data.remove_prefix(std::min(data.size(), header_bytes + section_bytes()));
  }
  if (data.size() < header_bytes) return std::nullopt;
  for (data = data.substr(header_bytes, section_bytes()); data.size() >= header_bytes;) {
    const std::string_view value = data.substr(header_bytes, byte(2));
    if (data.starts_with(keyword)) return unless_empty(printable(trim(value.substr(0, value.find('\0')))));
    data.remove_prefix(header_bytes + value.size());
  }
  return std::nullopt;
}

// Without the vital product data, its width gives it away: no card for a fabric is built with two lanes.
bool looks_like_nvswitch_bridge(const Nic& nic) {
  return nic.kind == NicKind::infiniband && nic.pci && nic.pci->vendor_id == pci_vendor_mellanox && nic.pci->max_link &&
         nic.pci->max_link->width <= 2;
}

// These could carry a job's traffic, and do where the node has nothing better.
std::optional<std::string> lesser_purpose(const Nic& nic, const Path& sysroot) {
  if (!nic.is_rdma_on_ethernet()) return std::nullopt;
  if (nic.name.starts_with("mlx5_an") || backs_synthetic_netdev(base_netdev(nic.netdev, sysroot), sysroot)) {
    return "it speeds up the virtual machine's ordinary interface";
  }
  const bool onboard = nic.pci && nic.pci->vendor_id == pci_vendor_intel && nic.rate_gbps && *nic.rate_gbps <= 1;
  return onboard ? std::optional<std::string>("it is a gigabit port") : std::nullopt;
}

}  // namespace

PciSlots read_pci_slots(const Path& sysroot) {
  const Path folder = sysroot / "sys/bus/pci/slots";
  PciSlots slots;
  for (const std::string& name : list_folder(folder)) {
    if (const auto address = read_attribute(folder / name / "address")) slots.emplace(*address, name);
  }
  return slots;
}

CardIdentity read_card_identity(const SysfsFolder& device, const std::optional<PciFunction>& pci) {
  const auto text = [&](const char* name) { return unless_empty(read_attribute(device.path() / name).value_or("")); };
  CardIdentity card{.board_id = text("board_id"), .guid = text("node_guid")};
  if (pci && pci->vendor_id != 0) card.model = model_name(*pci);
  if (card.guid && card.guid->find_first_not_of("0:") == std::string::npos) card.guid.reset();
  return card;
}

void read_lasting_facts(const Path& function_folder, const PciSlots& slots, Nic& nic) {
  if (!nic.pci || !nic.card) return;
  read_pcie_isolation(function_folder, *nic.pci);
  nic.card->slot = slot_of(*nic.pci, slots);
  const std::string data = read_vital_product_data(function_folder);
  nic.card->part_number = product_field(data, "PN");
  nic.card->serial = product_field(data, "SN");
  if (data.find("SMDL=SW_MNG") != std::string::npos) nic.management_only = manages_nvswitches;
}

void keep_lasting_facts(const Nic& earlier, Nic& nic) {
  if (!nic.pci || !nic.card || !earlier.pci || !earlier.card || earlier.pci->address != nic.pci->address) return;
  nic.pci->iommu = earlier.pci->iommu;
  nic.pci->acs_redirects = earlier.pci->acs_redirects;
  nic.card->slot = earlier.card->slot;
  nic.card->part_number = earlier.card->part_number;
  nic.card->serial = earlier.card->serial;
  if (earlier.management_only == manages_nvswitches) nic.management_only = manages_nvswitches;
}

void mark_management_ports(std::vector<Nic>& nics, const Path& sysroot) {
  for (Nic& nic : nics) {
    if (looks_like_nvswitch_bridge(nic)) nic.management_only = manages_nvswitches;
  }
  for (Nic& nic : nics) {
    const auto purpose = nic.management_only ? std::nullopt : lesser_purpose(nic, sysroot);
    // A port of the same model beside it would mean that this one has trained low.
    const auto is_fabric = [&](const Nic& other) {
      const bool same_model =
          nic.pci && other.pci && nic.pci->model_id() == other.pci->model_id() && nic.kind == other.kind;
      return &other != &nic && !other.management_only && !other.software && !same_model;
    };
    if (purpose && std::any_of(nics.begin(), nics.end(), is_fabric)) nic.management_only = purpose;
  }
}

std::string describe_card(const Nic& nic) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view label, const std::optional<std::string>& value) {
    if (value) parts.push_back(fmt::format("{}{}", label, *value));
  };
  const CardIdentity card = nic.card.value_or(CardIdentity{});
  add("", card.model);
  add("board ", card.board_id);
  card.mac ? add("MAC ", card.mac) : add("GUID ", card.guid);
  add("firmware ", unless_empty(nic.firmware));
  if (nic.pci) add("PCI ", nic.pci->address);
  add("slot ", card.slot);
  add("part ", card.part_number);
  add("serial ", card.serial);
  return join(parts, ", ");
}

}  // namespace rdma_probe::node
