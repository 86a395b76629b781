#pragma once

#include <memory>
#include <string>
#include <vector>

#include "coordinator/closing_lines.hpp"
#include "coordinator/fleet.hpp"
#include "options/settings.hpp"
#include "options/spelling.hpp"

namespace rdma_probe::coordinator {

// How the agents come to run.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Starts the agents or lets them be started. False if there will be none, and so nothing to report.
  virtual bool launch(Fleet& fleet, const std::string& token) = 0;
  // Called while the agents arrive. False once no more can.
  virtual bool check_arrivals(Fleet& fleet) = 0;
  // Whether start-timeout has begun: a job may wait in Slurm's queue first.
  virtual bool underway(const Fleet& /*fleet*/) const { return true; }
  // Why the job has not started, if it is still in Slurm's queue.
  virtual std::optional<std::string> queue_reason(const Fleet& /*fleet*/) const { return std::nullopt; }
  // Why a node's agent may not have arrived, and what to try.
  virtual std::string advice(const Fleet& fleet) const = 0;
  // Whether the step has ended, so that a verdict can change nothing any more.
  virtual bool step_ended() const { return false; }
  // After the verdict has gone out, unless it starts a command: sees the agents and their step to their end.
  virtual void end_step(Fleet& /*fleet*/) {}
  // The last call, unless a command starts: what srun must end with.
  virtual void leave(int /*status*/) {}

  std::vector<std::string> node_order;  // the nodes that the user named, first to last
  std::optional<std::string> job_id;
  std::optional<std::string> step_id;
  bool command_follows = false;
  bool tasks_may_come_late = false;      // those of the command, where the agents have a step of their own
  bool may_requeue = true;               // unless the caller acts on the verdict itself
  bool tells_site = true;                // unless the caller is the site's patrol
  std::optional<int> report_descriptor;  // where the caller wants the JSON report
  options::Spelling spelling = options::Spelling::run;
  SrunCall srun_call;
};

struct LaunchRequest {
  std::string nodes;                   // a host list; for ssh each name may be [user@]host[:port]
  std::vector<std::string> arguments;  // for srun or ssh
  Path agent_path;                     // this program, on the nodes
  bool sudo = false;
};

// The coordinator is the plugin's child, and srun starts the agents.
std::unique_ptr<Launcher> make_plugin_launcher(const options::RunSettings& settings, SrunCall call,
                                               bool command_follows);
std::unique_ptr<Launcher> make_srun_launcher(const options::RunSettings& settings, LaunchRequest request);
std::unique_ptr<Launcher> make_ssh_launcher(const LaunchRequest& request);
// One agent, on this machine.
std::unique_ptr<Launcher> make_local_launcher(const LaunchRequest& request);

}  // namespace rdma_probe::coordinator
