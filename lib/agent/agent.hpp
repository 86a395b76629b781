#pragma once

#include "protocol/handshake.hpp"

namespace rdma_probe::agent {

struct AgentStart {
  protocol::Role role = protocol::Role::agent;
  bool over_stdio = false;    // otherwise it connects to the address, port and token in its environment
  bool under_plugin = false;  // which waits on plugin_socket for signs of life and the verdict
};

// Serves the coordinator until its verdict, then ends the process: measuring threads may be stuck in a driver.
[[noreturn]] void run_agent(const AgentStart& start);

}  // namespace rdma_probe::agent
