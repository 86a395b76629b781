#pragma once

#include <string>
#include <vector>

#include "node/model.hpp"

namespace rdma_probe::node {

struct PortPattern {
  std::string text;
  std::string name;
  std::optional<int> port;

  bool matches(const Nic& nic) const { return nic.name == name && port.value_or(nic.port) == nic.port; }
};

struct PortPatterns {
  std::vector<PortPattern> wanted;
  std::vector<PortPattern> excluded;
};

// Each item is NAME[:PORT], with ^ before one to leave out. Throws UsageError.
PortPatterns parse_port_patterns(const std::vector<std::string>& items);
// Whether one of them gives this port's number, and not only its device.
bool names_port(const std::vector<PortPattern>& patterns, const Nic& nic);

struct PortSelection {
  std::vector<Nic> ports;
  std::vector<std::string> missing;  // items that match nothing on this machine
  bool named = false;                // the list names ports, rather than only excluding some
};

// `list` is such items, comma-separated. Without a name it means every RDMA port; a plain interface counts only when
// named.
PortSelection select_ports(const NodeModel& model, std::string_view list);
// The same, without the management-only and unused ports that `list` does not name.
PortSelection select_fabric_ports(const NodeModel& model, std::string_view list);
// "mlx5_0", with ":2" for any port but the first.
std::string device_label(std::string_view name, int port);
// "mlx5_0:1", or an interface's name.
std::string port_name(const Nic& nic);

}  // namespace rdma_probe::node
