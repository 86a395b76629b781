#pragma once

#include <string>
#include <vector>

#include "node/model.hpp"

namespace rdma_probe {

struct PortSelection {
  std::vector<Nic> ports;
  std::vector<std::string> missing;  // items that match nothing on this machine
  bool named = false;                // the list names ports, rather than only excluding some
};

// `list` is NAME[:PORT] items, comma-separated, with ^ before those to leave out. Without a name it means every RDMA
// port; a plain interface counts only when named. Throws UsageError.
PortSelection select_ports(const NodeModel& model, std::string_view list);
// "mlx5_0:1", or an interface's name.
std::string port_name(const Nic& nic);

}  // namespace rdma_probe
