#include "judge/differences.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "node/selection.hpp"

namespace rdma_probe::judge {
namespace {

using fabric::Fabric;

// The value of one node, NIC or GPU.
struct Reading {
  std::uint64_t group = 0;  // equal for those that should agree
  std::string_view value;
  std::uint32_t node = 0;
  std::string_view device;
};

// The inventory holds some of a NIC's settings. Empty where it does not, or the value is unknown.
std::string_view value_in_inventory(Setting setting, const InventoryNic& entry) {
  const Nic& nic = entry.nic;
  if (setting == Setting::firmware) return nic.firmware;
  if (!nic.pci || !nic.is_rdma()) return {};
  if (setting == Setting::iommu && nic.pci->iommu) return *nic.pci->iommu;
  if (setting == Setting::acs && nic.pci->acs_redirects) return *nic.pci->acs_redirects ? "on" : "off";
  if (setting == Setting::data_direct && entry.gpu_distance) return nic.data_direct ? "on" : "off";
  return {};
}

class Comparison {
 public:
  explicit Comparison(const Fabric& fabric) : fabric_(fabric), builds_(fabric::builds_of(fabric)) {
    labels_.reserve(fabric.ports.size());
    for (const fabric::Port& port : fabric.ports)
      labels_.push_back(node::device_label(port.nic().name, port.nic().port));
  }

  // One for each value that is odd, however many nodes and rails have it.
  void compare(const SettingTraits& setting, std::vector<Conclusion>& found) {
    readings_.clear();
    for (std::uint32_t node = 0; node < fabric_.nodes.size(); ++node) gather(setting, node);
    const auto is_as_the_first = [&](const Reading& each) { return each.value == readings_.front().value; };
    if (std::all_of(readings_.begin(), readings_.end(), is_as_the_first)) return;

    const std::map<std::uint64_t, std::string_view> usual = usual_values(setting);
    std::map<std::pair<std::string_view, std::string_view>, std::vector<const Reading*>> odd;  // by value and usual one
    for (const Reading& each : readings_) {
      if (each.value != usual.at(each.group)) odd[{each.value, usual.at(each.group)}].push_back(&each);
    }
    for (const auto& [values, readings] : odd) {
      Conclusion& conclusion = found.emplace_back(Conclusion{Severity::warning, Part::node, Cause::differs});
      conclusion.node = readings.front()->node;
      conclusion.difference = describe(setting.setting, readings, values.second);
    }
  }

 private:
  void add(Reading reading) {
    if (!reading.value.empty()) readings_.push_back(reading);
  }

  // A NIC is like those of its model on its rail, and a GPU like those in its place in machines of the same build.
  void gather(const SettingTraits& setting, std::uint32_t index) {
    const Inventory& node = fabric_.nodes[index];
    const auto reported = [&](std::string_view device) -> std::string_view {
      if (!node.settings) return {};
      for (const HostSetting& each : *node.settings) {
        if (each.name == setting.setting &&
            (device.empty() || std::find(each.devices.begin(), each.devices.end(), device) != each.devices.end()))
          return each.value;
      }
      return {};
    };
    const std::uint64_t build = std::uint64_t{builds_[index]} << 32;
    if (setting.owner == SettingOwner::node) add({build, reported(""), index});
    for (std::size_t gpu = 0; setting.owner == SettingOwner::gpu && gpu < node.gpus.size(); ++gpu)
      add({build | node.gpus.size() << 16 | gpu, reported(node.gpus[gpu].pci), index, node.gpus[gpu].pci});
    if (setting.owner != SettingOwner::nic) return;
    for (const PortId id : fabric_.ports_of[index]) {
      const fabric::Port& port = fabric_.ports[id];
      if (!port.live() || (setting.setting == Setting::mtu && has_odd_mtu(id))) continue;
      const std::string_view held = value_in_inventory(setting.setting, *port.entry);
      add({build | port.peer_group, held.empty() ? reported(labels_[id]) : held, index, labels_[id]});
    }
  }

  // That has a warning of its own.
  bool has_odd_mtu(PortId port) const {
    const std::vector<Cause> oddities = fabric::oddities_of(fabric_, port);
    return std::count(oddities.begin(), oddities.end(), Cause::odd_mtu) > 0;
  }

  static bool is_less(const SettingTraits& setting, std::string_view left, std::string_view right) {
    if (left == setting.best || right == setting.best) return left != setting.best;
    if (left == "none" || right == "none") return right != "none";
    try {
      if (setting.setting == Setting::memlock) return parse_size_bytes(left) < parse_size_bytes(right);
    } catch (const UsageError&) {
      return left < right;  // an edited report
    }
    return natural_less(left, right);
  }

  // In each group, the commonest. A tie goes to what the whole run has more of, and then to the greater or newer.
  std::map<std::uint64_t, std::string_view> usual_values(const SettingTraits& setting) const {
    std::map<std::string_view, std::size_t> in_run;
    std::map<std::uint64_t, std::map<std::string_view, std::size_t>> in_groups;
    for (const Reading& each : readings_) ++in_run[each.value], ++in_groups[each.group][each.value];
    const auto is_rarer = [&](const auto& left, const auto& right) {
      const auto support = [&](const auto& each) { return std::pair(each.second, in_run.at(each.first)); };
      if (!setting.is_health && support(left) != support(right)) return support(left) < support(right);
      return is_less(setting, left.first, right.first);
    };
    std::map<std::uint64_t, std::string_view> usual;
    for (const auto& [group, counts] : in_groups)
      usual[group] = std::max_element(counts.begin(), counts.end(), is_rarer)->first;
    return usual;
  }

  Difference describe(Setting setting, const std::vector<const Reading*>& odd, std::string_view usual_value) const {
    std::set<std::uint64_t> groups;
    std::set<std::uint32_t> nodes;
    std::set<std::string> devices;
    for (const Reading* each : odd) {
      groups.insert(each->group);
      nodes.insert(each->node);
      if (!each->device.empty()) devices.emplace(each->device);
    }
    std::set<std::uint32_t> usual_nodes;
    for (const Reading& each : readings_) {
      if (each.value == usual_value && groups.contains(each.group)) usual_nodes.insert(each.node);
    }
    Difference difference{setting,
                          std::string(odd.front()->value),
                          std::string(usual_value),
                          {nodes.begin(), nodes.end()},
                          {usual_nodes.begin(), usual_nodes.end()},
                          {devices.begin(), devices.end()}};
    std::sort(difference.devices.begin(), difference.devices.end(), natural_less);
    return difference;
  }

  const Fabric& fabric_;
  std::vector<std::uint32_t> builds_;
  std::vector<std::string> labels_;  // per port
  std::vector<Reading> readings_;
};

// The probe and UCX look for a partition in which the port is a full member. NCCL takes slot 0 unless it is told.
void find_other_partitions(const Fabric& fabric, std::vector<Conclusion>& found) {
  if (fabric.run.options.contains("pkey-index")) return;
  const auto names_a_slot = [](const NcclSetting& setting) { return setting.name == "NCCL_IB_PKEY"; };
  std::vector<PortId> ports;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    const Inventory& node = fabric.nodes[fabric.node_of(id)];
    const std::vector<PartitionKey>& keys = fabric.ports[id].nic().partition_keys;
    const auto full = std::find_if(keys.begin(), keys.end(), [](const PartitionKey& key) { return key.full_member(); });
    if (full != keys.end() && full->index != 0 && fabric.needed(id) && node.gpus.size() + node.amd_gpus.size() > 0 &&
        std::none_of(node.nccl_settings.begin(), node.nccl_settings.end(), names_a_slot)) {
      ports.push_back(id);
    }
  }
  if (ports.empty()) return;
  found.emplace_back(Conclusion{Severity::warning, Part::fabric, Cause::other_partition, ports.front()}).members =
      ports;
}

}  // namespace

std::vector<Conclusion> find_differences(const Fabric& fabric) {
  std::vector<Conclusion> found;
  if (!fabric.run.complete) return found;
  Comparison comparison(fabric);
  for (const SettingTraits& setting : setting_traits) comparison.compare(setting, found);
  find_other_partitions(fabric, found);
  return found;
}

}  // namespace rdma_probe::judge
