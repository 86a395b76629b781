#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/nic.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {

struct InterfaceAddresses {
  bool running = false;
  std::vector<NicAddress> addresses;
};
using InterfaceTable = std::map<std::string, InterfaceAddresses>;

// The interfaces of this process's network namespace but loopback, in one request to the kernel.
InterfaceTable list_live_interfaces();
struct LabelledAddress {
  std::string label;  // eth0, or eth0:1
  bool running = false;
  NicAddress address;
};
// Every IP address, loopback's too, in the kernel's order.
std::vector<LabelledAddress> list_live_addresses();
// `live` is null for another sysroot, whose interfaces have no addresses.
Nic read_interface(const std::string& name, const InterfaceAddresses* live, const Path& sysroot, Problems& problems);

}  // namespace rdma_probe::node
