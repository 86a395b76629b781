#pragma once

#include "base/deadline.hpp"
#include "base/files.hpp"
#include "node/model.hpp"

namespace rdma_probe::node {

// For callers that can wait: a busy or emulated machine must not pass for a hung card.
constexpr Duration patient_port_limit = 2s;

// What refresh_ports does; see PortSource for `hurried`.
void read_ports(NodeModel& model, const Path& sysroot, Duration limit, bool hurried);
std::string read_machine_id(const Path& sysroot);

}  // namespace rdma_probe::node
