#include "node/fabric.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.hpp"
#include "node/cards.hpp"
#include "node/discovery.hpp"
#include "node/gpus.hpp"
#include "node/patience.hpp"
#include "node/planes.hpp"
#include "node/ports.hpp"

namespace rdma_probe::node {
namespace {

struct DeviceReading {
  std::vector<Nic> nics;
  Problems problems;
};

struct DeviceEntry {
  std::string name;
  bool rdma = false;
};

std::vector<DeviceEntry> list_devices(const PortSource& source) {
  std::vector<DeviceEntry> entries;
  for (std::string& name : list_folder(source.sysroot / "sys/class/infiniband"))
    entries.push_back({std::move(name), true});
  std::vector<std::string> interfaces;
  if (source.live_interfaces) {
    for (const auto& interface : *source.live_interfaces) interfaces.push_back(interface.first);
    std::sort(interfaces.begin(), interfaces.end(), natural_less);
  } else {
    interfaces = list_folder(source.sysroot / "sys/class/net");
  }
  for (std::string& name : interfaces) {
    if (name != "lo" && name != "bonding_masters") entries.push_back({std::move(name), false});
  }
  return entries;
}

DeviceReading read_device(const DeviceEntry& entry, const PortSource& source) {
  DeviceReading reading;
  if (entry.rdma) {
    reading.nics = read_rdma_device(entry.name, source, reading.problems);
  } else {
    const auto* live = source.live_interfaces ? &source.live_interfaces->at(entry.name) : nullptr;
    reading.nics.push_back(read_interface(entry.name, live, source.sysroot, reading.problems));
  }
  return reading;
}

DeviceReading silent_device(const DeviceEntry& entry, const std::vector<Nic>& earlier, const Path& sysroot,
                            Duration limit) {
  DeviceReading reading;
  std::copy_if(earlier.begin(), earlier.end(), std::back_inserter(reading.nics),
               [&](const Nic& nic) { return nic.name == entry.name; });
  if (reading.nics.empty()) {
    reading.nics.push_back({.name = entry.name, .kind = entry.rdma ? NicKind::other : NicKind::ethernet});
  }
  for (Nic& nic : reading.nics) {
    nic.state = "unknown";
    nic.rate_gbps.reset();
    nic.addresses.clear();
  }
  const Path folder = sysroot / "sys/class" / (entry.rdma ? "infiniband" : "net") / entry.name;
  reading.problems.push_back(fmt::format("{} did not answer within {}; look for driver or firmware errors in dmesg",
                                         folder.string(), format_duration(limit)));
  return reading;
}

// A copy of sysfs may lack the PCI tree that hwloc's XML had.
void keep_known_place(Nic& nic, const std::vector<Nic>& earlier) {
  if (nic.pci && !nic.pci->host_bridge.empty()) return;
  const auto known = std::find_if(earlier.begin(), earlier.end(), [&](const Nic& old) { return old.name == nic.name; });
  if (known == earlier.end() || !known->pci || (nic.pci && nic.pci->address != known->pci->address)) return;
  if (!nic.pci) nic.pci = known->pci;
  nic.pci->host_bridge = known->pci->host_bridge;
  nic.pci->bridges = known->pci->bridges;
  nic.numa_node = known->numa_node;
  nic.package = known->package;
}

std::optional<int> package_of_numa_node(const NodeModel& model, std::optional<int> index) {
  if (!index && model.numa_nodes.size() == 1) return model.numa_nodes.front().package;
  for (const NumaNode& node : model.numa_nodes) {
    if (node.index == index) return node.package;
  }
  return std::nullopt;
}

void read_kernel_packages(NodeModel& model, const Path& sysroot) {
  std::map<int, std::optional<int>> packages;
  const auto place = [&](auto& device) {
    if (!device.numa_node) return;
    const auto [entry, added] = packages.try_emplace(*device.numa_node);
    if (added) {
      const SysfsFolder system(sysroot / "sys/devices/system", model.unreadable);
      const std::string cpus = system.text(fmt::format("node/node{}/cpulist", entry->first)).value_or("");
      const std::string first_cpu = cpus.substr(0, cpus.find_first_of(",-"));
      const long package = system.number(fmt::format("cpu/cpu{}/topology/physical_package_id", first_cpu)).value_or(-1);
      if (package >= 0) entry->second = package;
    }
    device.package = entry->second;
  };
  std::for_each(model.nics.begin(), model.nics.end(), place);
  std::for_each(model.interfaces.begin(), model.interfaces.end(), place);
  std::for_each(model.gpus.begin(), model.gpus.end(), place);
}

}  // namespace

std::string read_machine_id(const Path& sysroot) { return read_attribute(sysroot / "etc/machine-id").value_or(""); }

void read_ports(NodeModel& model, const Path& sysroot, Duration limit, bool hurried) {
  model.unreadable.clear();
  const auto source = std::make_shared<PortSource>(PortSource{.sysroot = sysroot, .hurried = hurried});
  if (!hurried) source->slots = read_pci_slots(sysroot);
  if (is_live(sysroot)) {
    // This waits for the kernel's lock on all interfaces, which a hung driver may hold.
    source->live_interfaces = std::move(run_with_patience<InterfaceTable>({list_live_interfaces}, limit).front());
    if (!source->live_interfaces)
      model.unreadable.emplace_back("the kernel did not list its network interfaces in time");
  }
  const std::vector<DeviceEntry> entries = list_devices(*source);
  std::vector<std::function<DeviceReading()>> jobs;
  jobs.reserve(entries.size());
  for (const DeviceEntry& entry : entries) jobs.emplace_back([entry, source] { return read_device(entry, *source); });
  auto readings = run_with_patience(std::move(jobs), limit);

  NodeModel fresh;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::vector<Nic>& earlier = entries[i].rdma ? model.nics : model.interfaces;
    DeviceReading reading = readings[i] ? std::move(*readings[i]) : silent_device(entries[i], earlier, sysroot, limit);
    for (Nic& nic : reading.nics) {
      nic.package = package_of_numa_node(model, nic.numa_node);
      if (model.from_xml) keep_known_place(nic, earlier);
      for (const Nic& old : earlier) {
        if (hurried && old.name == nic.name) keep_lasting_facts(old, nic);
      }
      (entries[i].rdma ? fresh.nics : fresh.interfaces).push_back(std::move(nic));
    }
    model.unreadable.insert(model.unreadable.end(), reading.problems.begin(), reading.problems.end());
  }
  mark_plane_managers(fresh.nics);
  mark_management_ports(fresh.nics, sysroot);
  confirm_unused_ports(fresh.nics);
  if (!model.from_xml || !fresh.nics.empty()) model.nics = std::move(fresh.nics);
  if (!model.from_xml || !fresh.interfaces.empty()) model.interfaces = std::move(fresh.interfaces);
}

void refresh_ports(NodeModel& model, const Path& sysroot, Duration limit) {
  if (!model.from_xml || sysroot != "/") read_ports(model, sysroot, limit, true);
}

NodeModel discover_fabric(const Path& sysroot) {
  NodeModel model{.machine_id = read_machine_id(sysroot)};
  read_ports(model, sysroot, patient_port_limit, false);
  model.gpus = is_live(sysroot) ? find_driven_gpus(sysroot, model.unreadable) : find_gpus(sysroot, model.unreadable);
  read_kernel_packages(model, sysroot);
  return model;
}

}  // namespace rdma_probe::node
