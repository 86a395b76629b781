// Tells whether a step will run in a container. Ours is listed before the plugins that make one, so there is nothing
// to look at yet, and only the step's options and its command can say.

#include <algorithm>

#include "base/text.hpp"
#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

std::vector<std::string> container_options;

bool is_container_option(std::string_view variable) {
  const std::string name = to_lower(variable.substr(0, variable.find('=')));
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return name == "slurm_container" || (has("_slurm_spank_option_") && (has("container") || has("image")));
}

bool is_container_runtime(const std::string& word) {
  constexpr std::string_view runtimes[] = {"apptainer", "ch-run",     "docker", "enroot",  "nerdctl",
                                           "podman",    "podman-hpc", "sarus",  "shifter", "singularity"};
  return std::find(std::begin(runtimes), std::end(runtimes), Path(word).filename().native()) != std::end(runtimes);
}

}  // namespace

void remember_container_options(spank_t spank) {
  container_options = task_environment(spank);
  std::erase_if(container_options, [](const std::string& variable) { return !is_container_option(variable); });
}

bool container_may_lack(spank_t spank, const std::string& folder) {
  std::vector<std::string> words = container_options;
  for (const char* argument : step_command(spank)) {
    // An argument may be a whole command line, as after `sh -c`.
    for (std::string& word : split(argument, " \t\n;")) words.push_back(std::move(word));
  }
  if (container_options.empty() && std::none_of(words.begin(), words.end(), is_container_runtime)) return false;
  return folder.empty() || std::none_of(words.begin(), words.end(), [&](const std::string& word) {
           return word.find(folder) != std::string::npos;
         });
}

}  // namespace rdma_probe::plugin
