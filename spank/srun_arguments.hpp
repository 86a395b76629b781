#pragma once

// No SPANK call shows srun's own options, so the few that matter here are read from its command line.

#include <span>
#include <string>
#include <vector>

namespace rdma_probe::plugin {

struct SrunOption {
  std::string name;  // as typed: "-w", or "--nodel"
  std::string value;
  std::vector<std::string> words;  // that would give this option alone
};

struct SrunRequest {
  std::vector<SrunOption> options;
  std::string named_nodes;     // the value of -w
  std::string excluded_nodes;  // the value of -x
  bool inside_job = false;
  bool sets_layout = false;
  bool heterogeneous = false;
  bool uses_probe_option = false;
  bool is_async = false;
  bool wants_terminal = false;
  bool runs_ranks = false;  // the mode is nccl
};

std::vector<std::string> own_command_line();
// Whether this option's name is one of the plugin's, or the start of one.
bool is_probe_option(std::string_view name);
// Whether it is one of the plugin's that needs a value, and was given none.
bool lacks_probe_value(const SrunOption& option);
// The leading options, up to the first word that might be the command. `words` follow the program's name.
std::vector<SrunOption> certain_options(std::span<const std::string> words);
// `words` are all those between the program's name and the command.
SrunRequest read_srun_options(std::span<const std::string> words);
// The words of the options that neither choose nodes nor count tasks.
std::vector<std::string> options_without_layout(const SrunRequest& request);
// Whether the step is probed, and Slurm will start its command as written: not from a file, a copy or an OCI bundle.
bool takes_shell_gate(const SrunRequest& request);
// Whether Slurm gives each task only some of its node's GPUs, by an option or by one that the job has passed down.
bool binds_gpus_to_tasks(const SrunRequest& request);
// The words of the options that decide a step's GPUs, its tasks on each node and its environment.
std::vector<std::string> options_for_own_step(const SrunRequest& request);
// The same command line, with a command that only a node without the plugin gets to run.
std::vector<std::string> with_stand_in_command(const std::string& program, const SrunRequest& request);

}  // namespace rdma_probe::plugin
