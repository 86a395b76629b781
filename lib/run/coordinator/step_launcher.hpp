#pragma once

#include "base/process.hpp"
#include "base/socket.hpp"
#include "coordinator/launcher.hpp"

namespace rdma_probe::coordinator {

// What the two launchers share whose agents are tasks of a Slurm step, and connect back to us.
class StepLauncher : public Launcher {
 public:
  explicit StepLauncher(const options::RunSettings& settings) : ports_(settings.agent.bench.link.ports) {}

  std::string advice(const Fleet& fleet) const override {
    if (fleet.anyone_greeted()) {
      return fmt::format("check that it has {}, that its prolog ends, and that it can reach {} port {}",
                         what_nodes_need(), local_host_name(), port_);
    }
    return fmt::format(
        "no agent reached the coordinator at {} port {}; if a firewall is in the way, set --port-range to ports that "
        "it lets in, and check that the nodes have {}",
        local_host_name(), port_, what_nodes_need());
  }

 protected:
  virtual std::string_view what_nodes_need() const = 0;

  // Gives the listener's descriptor, which is the fleet's.
  int listen(Fleet& fleet) {
    const Descriptor& listener = fleet.listen(ports_);
    port_ = local_port(listener);
    return listener.get();
  }

  std::optional<PortRange> ports_;
  std::uint16_t port_ = 0;
};

}  // namespace rdma_probe::coordinator
