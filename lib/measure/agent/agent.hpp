#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace rdma_probe::agent {

struct AgentStart {
  bool over_stdio = false;    // otherwise it connects to the address, port and token in its environment
  bool under_plugin = false;  // which waits on plugin_socket for signs of life and the verdict
  bool task_is_held = false;  // at held_task_socket
  std::function<std::string(std::string_view)> spell_options;  // in a message, as the user must type them
  std::function<std::string(std::string_view)> obey_watch;     // gives the answer; each order has its own thread
};

// Serves the coordinator until its verdict, then ends the process: measuring threads may be stuck in a driver.
[[noreturn]] void run_agent(const AgentStart& start);

}  // namespace rdma_probe::agent
