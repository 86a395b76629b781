// `sbatch --rdma-probe`, and the site's min_nodes. The program does the work; this only starts it and obeys it.

#include <poll.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cancellable.hpp"
#include "node_verdict.hpp"
#include "protocol/batch.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {
namespace {

// Counted in waits of a second, so that a suspended job does not time out. A few calls to Slurm may each take a minute.
constexpr int check_silence_limit_s = 300;

// The arguments of the check, from sbatch. Slurm's own way of passing options on does not get past --export=NONE.
constexpr const char* batch_variable = "SLURM_RDMA_PROBE_BATCH";

// In sbatch: by name, without "rdma-".
std::map<std::string, std::string> batch_options;

std::vector<std::string> check_command(const std::vector<std::string>& arguments) {
  std::vector<std::string> argv{program_path().string(), "check-batch-job"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

// The arguments come in twos.
std::string value_among(const std::vector<std::string>& arguments, std::string_view name) {
  for (std::size_t at = 0; at + 1 < arguments.size(); at += 2) {
    if (arguments[at] == name) return to_lower(arguments[at + 1]);
  }
  return "";
}

std::optional<std::string> site_argument(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (to_lower(argument).starts_with(prefix)) return std::string(argument.substr(prefix.size()));
  }
  return std::nullopt;
}

// Other plugins' options would put the probe's step in a container, and the job's PATH need not have Slurm's commands.
std::vector<std::string> check_environment(spank_t spank) {
  std::vector<std::string> environment = task_environment(spank);
  std::erase_if(environment, [](const std::string& entry) {
    return entry.starts_with("PATH=") || entry.starts_with("SLURM_CONTAINER") ||
           entry.substr(0, entry.find('=')).find("SLURM_SPANK") != std::string::npos;
  });
  std::error_code ignored;
  const Path slurm_prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  environment.push_back(fmt::format("PATH={}:{}:/usr/bin:/bin", task_variable(spank, "PATH").value_or("/usr/bin"),
                                    (slurm_prefix / "bin").string()));
  return environment;
}

// Gives the status that the job must end with, or 0.
int run_check(spank_t spank, std::vector<std::string> argv, bool asked) {
  auto [ours, theirs] = make_socket_pair();
  Process check({.argv = std::move(argv),
                 .environment = check_environment(spank),
                 .descriptors = {{theirs.get(), protocol::plugin_socket}}});
  theirs.reset();
  std::string said;
  for (int silent_s = 0; silent_s < check_silence_limit_s; ++silent_s) {
    if (!wait_for(ours.get(), POLLIN, Deadline(1s))) continue;
    if (read_some(ours.get(), said) == ReadStatus::closed) break;
    silent_s = 0;
  }
  int stop_status = 0;
  for (const std::string& line : split(said.substr(0, said.rfind('\n') + 1), "\n")) {
    const std::size_t equals = line.find('=');
    if (line.starts_with("stop ")) stop_status = parse_number<int>(line.substr(5)).value_or(0);
    if (line.starts_with("set "))
      spank_setenv(spank, line.substr(4, equals - 4).c_str(), line.substr(equals + 1).c_str(), 1);
  }
  const std::optional<int> status = check.wait(Deadline(5s));
  if (status == 0) return stop_status;
  if (asked && status == static_cast<int>(ExitStatus::usage)) return *status;
  // If the job is being cancelled, its signal is on the way.
  std::this_thread::sleep_for(3s);
  tell_user(spank, stop_status == 0 ? "warning: starting the script although the check did not finish"
                                    : "the check did not finish, and the script is not started");
  return stop_status;
}

}  // namespace

bool means_off(std::string_view mode) { return to_lower(mode) == "off"; }

void remember_batch_option(const std::string& name, const char* value) {
  batch_options[name] = value == nullptr ? "" : value;
}

void pass_on_sbatch_options() {
  unsetenv(batch_variable);
  if (batch_options.empty()) return;
  constexpr int usage = static_cast<int>(ExitStatus::usage);
  if (!batch_options.contains("probe")) {
    fmt::print(stderr, "rdma-probe: --rdma-{} needs --rdma-probe\n", batch_options.begin()->first);
    _exit(usage);
  }
  std::vector<std::string> arguments;
  std::string line;
  for (const auto& [name, value] : batch_options)
    arguments.insert(arguments.end(), {name == "probe" ? "--mode" : "--" + name, value});
  for (const std::string& word : arguments) line += shell_quote(word) + " ";
  setenv(batch_variable, line.c_str(), 1);
  arguments.emplace_back("--only-options");
  if (!means_off(batch_options["probe"]) && Process({check_command(arguments)}).wait(Deadline(60s)) == usage)
    _exit(usage);
}

void check_batch_job(spank_t spank, std::span<char*> site_arguments) {
  if (!is_batch_step(spank)) return;
  // They may be inherited from the job that submitted this one.
  for (const char* name :
       {protocol::good_nodes_variable, protocol::bad_nodes_variable, protocol::unused_nodes_variable})
    spank_unsetenv(spank, name);
  std::vector<std::string> arguments = split_shell_words(task_variable(spank, batch_variable).value_or(""));
  remove_probe_variables(spank);
  const bool asked = !arguments.empty();
  if (means_off(value_among(arguments, "--mode"))) return;
  if (!asked) {
    const auto min_nodes = parse_number<std::uint32_t>(site_argument(site_arguments, "min_nodes=").value_or(""));
    const auto nodes = parse_number<std::uint32_t>(task_variable(spank, "SLURM_JOB_NUM_NODES").value_or(""));
    if (min_nodes.value_or(0) == 0 || nodes < min_nodes) return;
    arguments = {"--unasked"};
    if (const auto on_fail = site_argument(site_arguments, "on_fail="))
      arguments.push_back("--site-on-fail=" + *on_fail);
  }
  const Cancellable while_waiting;
  // A requeue brings SIGTERM at once. This process must outlast the check, whose work its end would cut short.
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, nullptr);
  int stop_status = value_among(arguments, "--on-fail") == "strict" ? static_cast<int>(ExitStatus::untested) : 0;
  try {
    stop_status = run_check(spank, check_command(arguments), asked);
  } catch (const std::exception& error) {
    slurm_error("rdma-probe: untested: %s", error.what());
  }
  sigprocmask(SIG_UNBLOCK, &term, nullptr);
  if (stop_status != 0) _exit(stop_status);
}

}  // namespace rdma_probe::plugin
