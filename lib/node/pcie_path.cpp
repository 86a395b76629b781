#include "node/pcie_path.hpp"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "node/rates.hpp"

namespace rdma_probe::node {
namespace {

// One end of a link.
struct PciePort {
  std::optional<PcieLink> link;
  std::optional<PcieLink> max_link;
  bool emulated = false;
};

std::optional<PcieLink> read_link(const SysfsFolder& folder, const std::string& prefix) {
  // "16.0 GT/s PCIe", or "Unknown" with a width of 0 or 255 on a virtual function
  const std::string speed = folder.text(prefix + "_link_speed").value_or("");
  const auto gtps = parse_number<double>(speed.substr(0, speed.find(' ')));
  if (!gtps || *gtps <= 0) return std::nullopt;
  const long width = folder.number(prefix + "_link_width").value_or(0);
  if (width < 1 || width > 32) return std::nullopt;
  return PcieLink{*gtps, static_cast<int>(width)};
}

// The bridges of QEMU, VMware and Hyper-V. QEMU also imitates an Intel root port and a TI switch, and those, like
// others' inventions, claim the first generation, which no real bridge above such a card has.
bool is_emulated(long vendor, const std::optional<PcieLink>& max_link) {
  constexpr long red_hat = 0x1b36;
  constexpr long vmware = 0x15ad;
  constexpr long microsoft = 0x1414;
  return vendor == red_hat || vendor == vmware || vendor == microsoft || (max_link && max_link->speed_gtps <= 2.5);
}

// The folders of `function.bridges`, which are the function's ancestors. None in a copy of sysfs that lost its tree.
std::vector<Path> bridge_folders(Path folder, const PciFunction& function) {
  folder = link_target(folder).value_or(folder);
  std::vector<Path> folders(function.bridges.size());
  for (std::size_t i = folders.size(); i-- > 0;) {
    folders[i] = folder = folder.parent_path();
    if (folder.filename() != function.bridges[i]) return {};
  }
  return folders;
}

// What a bridge hides or garbles is only unknown: the card below it may be fine.
PciePort read_bridge(const Path& path) {
  Problems ignored;
  const SysfsFolder folder(path, ignored);
  PciePort port{read_link(folder, "current"), read_link(folder, "max")};
  port.emulated = is_emulated(folder.number("vendor").value_or(0), port.max_link);
  return port;
}

std::optional<PcieUplink> uplink_between(const PciePort& above, const PciePort& below, const std::string& bridge) {
  if (above.emulated || below.emulated || (!above.link && !below.link)) return std::nullopt;
  const PcieLink& seen = below.link ? *below.link : *above.link;
  PcieUplink uplink{bridge, common_pcie_link(seen, above.link.value_or(seen))};
  if (above.max_link && below.max_link) uplink.max_link = common_pcie_link(*above.max_link, *below.max_link);
  return uplink;
}

std::optional<std::uint32_t> config_word(const Descriptor& config, std::uint32_t offset) {
  std::uint32_t word = 0;
  if (pread(config.get(), &word, sizeof word, offset) != sizeof word) return std::nullopt;
  return le32toh(word);
}

// The kernel shows other users only the first 64 bytes, which end before the extended capabilities.
std::optional<bool> redirects_peer_requests(const Path& bridge) {
  constexpr std::uint32_t first_extended = 0x100;
  constexpr std::uint32_t access_control_services = 0x000d;
  constexpr std::uint32_t request_or_completion_redirect = 0x000c;
  constexpr int most_capabilities = 64;
  const Descriptor config(open((bridge / "config").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::uint32_t offset = first_extended;
  for (int seen = 0; seen < most_capabilities && offset >= first_extended; ++seen) {
    const auto header = config_word(config, offset);
    if (!header) return std::nullopt;
    if ((*header & 0xffff) == access_control_services) {
      return (config_word(config, offset + 4).value_or(0) >> 16 & request_or_completion_redirect) != 0;
    }
    offset = *header >> 20 & 0xffc;
  }
  return false;
}

}  // namespace

void read_pcie_links(const SysfsFolder& folder, PciFunction& function) {
  if (const auto parent = link_target(folder.path() / "physfn")) function.physical_function = parent->filename();
  std::optional<SysfsFolder> parent_folder;
  const SysfsFolder& card = function.physical_function ? parent_folder.emplace(folder.child("physfn")) : folder;
  function.link = read_link(card, "current");
  if (function.link) function.max_link = read_link(card, "max");

  // A root port comes first, and each switch adds its upstream port and one downstream port.
  std::vector<PciePort> ports;
  for (const Path& bridge : bridge_folders(folder.path(), function)) ports.push_back(read_bridge(bridge));
  for (std::size_t below = 1; below < ports.size(); below += 2) {
    auto uplink = uplink_between(ports[below - 1], ports[below], function.bridges[below]);
    if (uplink) function.uplinks.push_back(std::move(*uplink));
  }
  if (function.link && !ports.empty() && !ports.back().emulated) function.slot_link = ports.back().max_link;
  const auto is_made_up = [](const PciePort& port) { return port.emulated; };
  function.links_hidden = !function.link || ports.empty() || std::any_of(ports.begin(), ports.end(), is_made_up);
}

void read_pcie_isolation(const Path& folder, PciFunction& function) {
  if (!link_target(folder / "iommu_group")) {
    function.iommu = "off";
  } else if (const auto type = read_attribute(folder / "iommu_group/type")) {
    function.iommu = type == "identity" ? "passthrough" : "translating";
  }
  const std::vector<Path> bridges = bridge_folders(folder, function);
  for (std::size_t downstream = 2; downstream < bridges.size() && function.acs_redirects != true; downstream += 2) {
    function.acs_redirects = redirects_peer_requests(bridges[downstream]);
  }
}

}  // namespace rdma_probe::node
