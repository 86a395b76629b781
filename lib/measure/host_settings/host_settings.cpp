#include "host_settings/host_settings.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "host_settings/dcb.hpp"
#include "node/ethtool.hpp"
#include "node/host_support.hpp"
#include "node/netdevs.hpp"
#include "node/selection.hpp"

namespace rdma_probe::host_settings {
namespace {

// A module that is part of the kernel's own tree has no version.
std::optional<std::string> module_version(const std::string& module) {
  const Path folder = Path("/sys/module") / module;
  if (auto version = read_attribute(folder / "version")) return version;
  std::error_code unknown;
  return errno == ENOENT && is_directory(folder, unknown) ? std::optional<std::string>("in-tree") : std::nullopt;
}

// The cards' own interfaces under a port.
std::vector<std::string> links_of(const Nic& nic) {
  if (!nic.bond) return {node::base_netdev(nic.netdev, "/")};
  std::vector<std::string> links;
  for (const BondMember& member : nic.bond->members) {
    if (member.up) links.push_back(member.netdev);
  }
  return links;
}

// "on", or for a bond whose members disagree, "off and on".
template <class Read>
std::optional<std::string> of_all_links(const std::vector<std::string>& links, const Read& read) {
  std::set<std::string> values;
  for (const std::string& link : links) {
    const std::optional<std::string> value = read(link);
    if (!value) return std::nullopt;
    values.insert(*value);
  }
  return unless_empty(join({values.begin(), values.end()}, " and "));
}

}  // namespace

void note_setting(HostSettings& settings, Setting name, const std::optional<std::string>& value,
                  const std::string& device) {
  if (!value) return;
  const auto is_same = [&](const HostSetting& each) { return each.name == name && each.value == *value; };
  auto entry = std::find_if(settings.begin(), settings.end(), is_same);
  if (entry == settings.end()) entry = settings.insert(entry, {name, *value});
  if (!device.empty()) entry->devices.push_back(device);
}

HostSettings read_system_settings(const Inventory& node, std::optional<std::uint64_t> memlock_bytes) {
  HostSettings settings;
  note_setting(settings, Setting::kernel, read_attribute("/proc/sys/kernel/osrelease"));
  note_setting(settings, Setting::memlock, node::describe_memlock(memlock_bytes));
  for (const InventoryNic& entry : node.nics) {
    const Nic& nic = entry.nic;
    if (!nic.driver || !nic.active() || nic.management_only) continue;
    note_setting(settings, Setting::driver, module_version(*nic.driver), node::device_label(nic.name, nic.port));
  }
  if (node.gpus.empty() && node.amd_gpus.empty()) return settings;
  const auto gpu_driver = module_version(node.gpus.empty() ? "amdgpu" : "nvidia");
  note_setting(settings, Setting::gpu_driver, gpu_driver);
  // Where not even the GPU's own module shows, the others are hidden too.
  if (gpu_driver)
    note_setting(settings, Setting::peer_memory, node::gpu_direct_support().peer_memory_module.value_or("none"));
  return settings;
}

HostSettings read_link_settings(const Inventory& node) {
  const auto is_rdma = [](const InventoryNic& entry) { return entry.nic.is_rdma(); };
  const bool has_rdma = std::any_of(node.nics.begin(), node.nics.end(), is_rdma);
  HostSettings settings;
  for (const InventoryNic& entry : node.nics) {
    const Nic& nic = entry.nic;
    const bool tested = has_rdma ? nic.is_rdma_on_ethernet() : nic.pci.has_value();
    if (!tested || !nic.active() || nic.management_only || nic.netdev.empty()) continue;
    const std::string label = node::device_label(nic.name, nic.port);
    const std::vector<std::string> links = links_of(nic);
    std::map<std::string, Dcb> dcb;
    for (const std::string& link : links) dcb[link] = read_dcb(link);
    const auto note = [&](Setting name, const auto& read) {
      note_setting(settings, name, of_all_links(links, read), label);
    };
    note(Setting::pfc, [&](const std::string& link) { return dcb[link].pfc; });
    note(Setting::dscp_map, [&](const std::string& link) { return dcb[link].dscp_map; });
    note(Setting::pause, node::read_pause_mode);
    note(Setting::fec, node::read_fec_mode);
    note_setting(settings, Setting::mtu, read_attribute(Path("/sys/class/net") / nic.netdev / "mtu"), label);
  }
  return settings;
}

}  // namespace rdma_probe::host_settings
