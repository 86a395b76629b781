#pragma once

#include <span>
#include <string>
#include <vector>

namespace rdma_probe::plugin {

// No SPANK call shows srun's own options, so the few that matter here are read from its command line.
struct SrunRequest {
  std::string nodes;  // the value of -w
  bool sets_layout = false;
  bool heterogeneous = false;
};

std::vector<std::string> own_command_line();
// The leading words that are surely srun's options, up to the first that might be the command.
std::vector<std::string> certain_options(const std::vector<std::string>& words);
// `options` are the words between the program's name and the command.
SrunRequest read_srun_options(std::span<const std::string> options);
// The same command line, with a command that only a node without the plugin gets to run.
std::vector<std::string> with_stand_in_command(const std::vector<std::string>& words, const SrunRequest& request);

}  // namespace rdma_probe::plugin
