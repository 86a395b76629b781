// In sbatch: has the program review the options, and sends them along with the job.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "check_process.hpp"
#include "protocol/batch.hpp"
#include "srun_arguments.hpp"

namespace rdma_probe::plugin {
namespace {

constexpr const char* spares_left_out_variable = "SLURM_RDMA_PROBE_SPARES_LEFT_OUT";

// By name, without "rdma-".
using BatchOptions = std::map<std::string, std::string>;
BatchOptions batch_options;
std::optional<BatchOptions> first_components_options;

[[noreturn]] void refuse_job(std::string_view message) {
  if (!message.empty()) fmt::print(stderr, "rdma-probe: {}\n", message);
  _exit(static_cast<int>(ExitStatus::usage));
}

// No SPANK call shows sbatch's own options, which also come from the script and the environment. These functions are
// the ones that its cli_filter plugins use, and they need no knowledge of the layout of `opt`.
std::optional<std::string> sbatch_option(const char* name) {
  void* options = dlsym(RTLD_DEFAULT, "opt");
  const auto is_set = reinterpret_cast<bool (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "slurm_option_isset"));
  const auto get = reinterpret_cast<char* (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "slurm_option_get"));
  if (options == nullptr || is_set == nullptr || get == nullptr || !is_set(options, name)) return std::nullopt;
  const char* value = get(options, name);
  return value == nullptr ? "" : value;
}

// The command line overrides the script, and its last option overrides the others.
[[noreturn]] void restart_with_nodes(const std::string& nodes, std::size_t options_end) {
  std::vector<std::string> words = own_command_line();
  options_end = std::clamp<std::size_t>(options_end, 1, words.size());
  if (options_end == words.size() && !sbatch_option("wrap"))
    refuse_job("that takes a second reading of the script, so give it as a file and not on standard input");
  if (words[options_end - 1] == "--") --options_end;
  words.insert(words.begin() + static_cast<std::ptrdiff_t>(options_end), "--nodes=" + nodes);
  restart_as(words, spares_left_out_variable);
  refuse_job(fmt::format("cannot restart sbatch: {}", errno_text(errno)));
}

void give_job(spank_t spank, const char* variable, const std::string& value) {
  if (spank_job_control_setenv(spank, variable + job_control_prefix.size(), value.c_str(), 1) != ESPANK_SUCCESS)
    refuse_job("cannot pass the options on to the job");
}

std::vector<std::string> check_arguments() {
  std::vector<std::string> arguments{"--mode", batch_options["probe"]};
  for (const auto& [name, value] : batch_options) {
    if (name != "probe") arguments.insert(arguments.end(), {"--" + name, value});
  }
  // With both of these, fewer nodes would mean fewer tasks than the user asked for.
  const bool has_fixed_size = sbatch_option("ntasks") && sbatch_option("ntasks-per-node");
  if (const auto nodes = sbatch_option("nodes"); nodes && !has_fixed_size)
    arguments.push_back("--least-nodes=" + nodes->substr(0, nodes->find('-')));
  if (environment_value(spares_left_out_variable)) arguments.emplace_back("--spares-left-out");
  unsetenv(spares_left_out_variable);
  return arguments;
}

// A submit host need not have the program.
CheckAnswer review(std::vector<std::string> arguments, bool is_heterogeneous) {
  arguments.emplace_back("--only-options");
  if (is_heterogeneous) arguments.emplace_back("--heterogeneous");
  for (const char* name : protocol::sbatch_options_of_interest) {
    if (const auto value = sbatch_option(name)) arguments.push_back(fmt::format("--sbatch-option={}={}", name, *value));
  }
  try {
    CheckAnswer answer = run_check_process(arguments);
    if (answer.exit_status == static_cast<int>(ExitStatus::usage)) refuse_job("");
    return answer;
  } catch (const Error& error) {
    if (batch_options.contains("spares")) refuse_job(fmt::format("cannot review a job with spares: {}", error.what()));
    slurm_error("rdma-probe: the options will be checked when the job starts: %s", error.what());
    return {};
  }
}

}  // namespace

bool means_off(std::string_view mode) { return to_lower(mode) == "off"; }

// sbatch repeats one component's options for the next, and writes "(null)" for no value.
void remember_batch_option(const std::string& name, const char* value) {
  batch_options[name] = value == nullptr || std::string_view(value) == "(null)" ? "" : value;
}

// It is called for each component of a heterogeneous job.
void pass_on_sbatch_options(spank_t spank) {
  const std::size_t options_end = optind;
  const bool is_later_component = first_components_options.has_value();
  if (!is_later_component) first_components_options = batch_options;
  if (batch_options != first_components_options) {
    refuse_job(
        "only a heterogeneous job's first component reaches its script; give the probe's options there, and "
        "every component is checked");
  }
  if (batch_options.empty()) return;
  if (!batch_options.contains("probe"))
    refuse_job(fmt::format("--rdma-{} needs --rdma-probe", batch_options.begin()->first));
  const std::vector<std::string> arguments = check_arguments();
  std::string line;
  for (const std::string& word : arguments) line += shell_quote(word) + " ";
  give_job(spank, check_arguments_variable, line);
  if (means_off(batch_options["probe"])) return;
  const CheckAnswer answer = review(arguments, is_later_component);
  if (answer.nodes) restart_with_nodes(*answer.nodes, options_end);
  const auto on_fail = batch_options.find("on-fail");
  const bool is_strict = on_fail != batch_options.end() && to_lower(on_fail->second) == "strict";
  const int unchecked_status = answer.stop_status.value_or(is_strict ? static_cast<int>(ExitStatus::untested) : 0);
  give_job(spank, unchecked_status_variable, std::to_string(unchecked_status));
}

}  // namespace rdma_probe::plugin
