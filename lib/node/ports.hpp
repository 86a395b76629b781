#pragma once

#include <string>
#include <vector>

#include "node/gid_table.hpp"

namespace rdma_probe::node {

// The ports of one entry of sys/class/infiniband.
std::vector<Nic> read_rdma_device(const std::string& name, const PortSource& source, Problems& problems);

// From the number that the verbs give a port's state; "unknown" for any other.
std::string port_state_name(int number);

}  // namespace rdma_probe::node
