#pragma once

#include <memory>
#include <string>
#include <vector>

#include "coordinator/fleet.hpp"
#include "options/settings.hpp"

namespace rdma_probe::coordinator {

// How the agents come to run.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Starts the agents or lets them be started. False if there will be none, and so nothing to report.
  virtual bool launch(Fleet& fleet, const std::string& token) = 0;
  // Called while the agents arrive. False once no more can.
  virtual bool tend(Fleet& fleet) = 0;
  // Whether start-timeout has begun: a job may wait in Slurm's queue first.
  virtual bool underway(const Fleet& /*fleet*/) const { return true; }
  // Why a node's agent may not have arrived, and what to try.
  virtual std::string advice(const Fleet& fleet) const = 0;
  // After the verdict has gone out. `status` is what the step must end with, or 0 if its command may start.
  virtual void conclude(Fleet& /*fleet*/, int /*status*/) {}

  std::vector<std::string> node_order;  // the nodes that the user named, first to last
  std::optional<std::string> job_id;
  std::optional<std::string> step_id;
  bool command_follows = false;
};

struct LaunchRequest {
  std::string nodes;                   // a host list; for ssh each name may be [user@]host[:port]
  std::vector<std::string> arguments;  // for srun or ssh
  Path agent_path;                     // this program, on the nodes
  bool sudo = false;
};

// The coordinator is the plugin's child, and srun starts the agents.
std::unique_ptr<Launcher> make_plugin_launcher(const options::RunSettings& settings, const std::string& nodes,
                                               bool command_follows);
std::unique_ptr<Launcher> make_srun_launcher(const options::RunSettings& settings, LaunchRequest request);
std::unique_ptr<Launcher> make_ssh_launcher(const LaunchRequest& request);
// One agent, on this machine.
std::unique_ptr<Launcher> make_local_launcher(const LaunchRequest& request);

}  // namespace rdma_probe::coordinator
