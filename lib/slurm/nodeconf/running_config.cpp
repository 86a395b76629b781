#include "nodeconf/running_config.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"

namespace rdma_probe::nodeconf {
namespace {

// Slurm's default MessageTimeout, and a little for scontrol to say that it passed.
constexpr Duration scontrol_answer_wait = 12s;

SlurmConfig parse_running_config(std::string_view text) {
  SlurmConfig config;
  for (const std::string& line : split(text, "\n")) {
    const std::size_t equals = line.find(" = ");
    if (equals == std::string::npos) continue;
    // A key that may be repeated is shown as Prolog[0], Prolog[1] and so on.
    const std::string key = line.substr(0, line.find_first_of(" ["));
    std::string_view value = trim(std::string_view(line).substr(equals + 3));
    if (value.ends_with(" sec")) value.remove_suffix(4);
    if (value == "(null)" || (key == "SrunPortRange" && value == "0-0")) continue;
    config.lines.push_back({{{key, std::string(value)}}, "scontrol show config"});
  }
  return config;
}

}  // namespace

SlurmConfig read_running_config() {
  SlurmConfig config =
      parse_running_config(slurm::ask({"scontrol", "show", "config"}, {.deadline = Deadline(scontrol_answer_wait)}));
  if (config.lines.empty()) throw Error("'scontrol show config' printed no settings");
  return config;
}

bool slurm_config_is_elsewhere() {
  std::error_code unknown;
  return !environment_value("SLURM_CONF") && !exists(slurm_config_path(), unknown);
}

}  // namespace rdma_probe::nodeconf
