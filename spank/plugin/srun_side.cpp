// In srun: the options, the coordinator's process, and srun's exit status.

#include <poll.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <list>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "options/option_table.hpp"
#include "plugin.hpp"
#include "protocol/handshake.hpp"
#include "srun_arguments.hpp"

namespace rdma_probe::plugin {
namespace {

// srun takes this for a use of --rdma-probe, and calls us back just after its first pass over the command line, when
// getopt's optind still marks the start of the command. Nothing else tells a command from an option's value.
constexpr const char* early_callback_variable = "SLURM_SPANK__SLURM_SPANK_OPTION_rdma_probe_rdma_probe";
constexpr const char* no_command_variable = "SLURM_RDMA_PROBE_NO_COMMAND";

struct SrunState {
  std::list<std::string> texts;    // Slurm keeps pointers into these
  std::vector<std::string> names;  // of our options, by SPANK's `val`, without "rdma-"
  std::vector<std::string> words;
  pid_t srun = 0;
  bool early_callback_due = false;
  bool command_follows = true;
  bool wanted = false;
  SrunRequest request;
  std::vector<std::string> coordinator_arguments;
  std::optional<Process> coordinator;
  Descriptor socket;
  std::string from_coordinator;
  std::vector<std::string> invitation;  // port, token, fallback status
  bool step_announced = false;
};

// Never destroyed: the exit handler needs it.
SrunState& state() {
  static auto* const kept = new SrunState;
  return *kept;
}

[[noreturn]] void leave_srun(ExitStatus status, std::string_view message) {
  if (!message.empty()) std::fputs(fmt::format("rdma-probe: {}\n", printable(message)).c_str(), stderr);
  std::fflush(nullptr);
  _exit(static_cast<int>(status));
}

// srun refuses to run without a command, and only a fresh start can add one.
[[noreturn]] void restart_with_command() {
  std::vector<std::string> words = with_stand_in_command(state().words, state().request);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  setenv(no_command_variable, "1", 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execv("/proc/self/exe", argv.data());
  leave_srun(ExitStatus::untested,
             fmt::format("cannot restart srun: {}; add a command, such as `true`", errno_text(errno)));
}

void find_command() {
  SrunState& srun = state();
  unsetenv(early_callback_variable);
  const std::size_t command_at = std::clamp<std::size_t>(optind, 1, srun.words.size());
  const auto options = std::span(srun.words).subspan(1, command_at - 1);
  srun.request = read_srun_options(options);
  srun.request.heterogeneous = srun.request.heterogeneous || std::count(srun.words.begin(), srun.words.end(), ":") > 0;
  if (command_at == srun.words.size() && srun.command_follows) restart_with_command();
}

int take_option(int index, const char* value, int remote) noexcept {
  SrunState& srun = state();
  if (remote != 0) return 0;
  try {
    if (std::exchange(srun.early_callback_due, false)) {
      find_command();
    } else {
      const std::string& name = srun.names.at(index);
      srun.wanted = srun.wanted || name == "probe";
      if (value == nullptr || (name == "probe" && *value == '\0')) return 0;
      // As a word of its own, a value may be empty or look like an option.
      srun.coordinator_arguments.insert(srun.coordinator_arguments.end(),
                                        {name == "probe" ? "--mode" : "--" + name, value});
    }
  } catch (const std::exception& error) {
    leave_srun(ExitStatus::untested, error.what());
  }
  return 0;
}

// Up to the end of the line, or with `to_end` until the coordinator has gone.
void read_coordinator(bool to_end, Deadline deadline) {
  SrunState& srun = state();
  while ((to_end || !srun.from_coordinator.ends_with('\n')) && wait_for(srun.socket.get(), POLLIN, deadline) &&
         read_some(srun.socket.get(), srun.from_coordinator) != ReadStatus::closed) {
  }
}

[[noreturn]] void refuse_option(const std::string& word) {
  leave_srun(ExitStatus::usage, fmt::format("'{}' is unknown or lacks its value; the options are --rdma-{}", word,
                                            join(state().names, " --rdma-")));
}

// srun's own complaint names no choices, and has another status.
void refuse_unknown_options() {
  const SrunState& srun = state();
  for (const std::string& word : certain_options(srun.words)) {
    const std::string name = word.substr(0, word.find('='));
    const auto abbreviates = [&](const std::string& known) { return ("--rdma-" + known).starts_with(name); };
    if (name.starts_with("--rdma-") && std::none_of(srun.names.begin(), srun.names.end(), abbreviates))
      refuse_option(word);
  }
}

// For one that refuse_unknown_options() could not tell from an argument of the command.
void explain_option_error() {
  const SrunState& srun = state();
  if (optind < 2 || static_cast<std::size_t>(optind) > srun.words.size()) return;
  if (srun.words[optind - 1].starts_with("--rdma-")) refuse_option(srun.words[optind - 1]);
}

// Lets the coordinator finish its report, and gives srun the probe's status where the user's command has not run.
void at_srun_exit(int status, void* /*unused*/) noexcept try {
  SrunState& srun = state();
  if (getpid() != srun.srun) return;
  if (status != 0 && srun.early_callback_due) explain_option_error();
  if (!srun.coordinator) return;
  shutdown(srun.socket.get(), SHUT_WR);
  read_coordinator(true, Deadline(60s));
  srun.coordinator.reset();
  if (const auto verdict = parse_number<int>(trim(srun.from_coordinator)))
    leave_srun(static_cast<ExitStatus>(*verdict), "");
  if (!srun.command_follows && srun.step_announced) leave_srun(ExitStatus::untested, "the coordinator gave no verdict");
} catch (const std::exception& error) {
  slurm_error("rdma-probe: %s", error.what());
}

void add_option(spank_t spank, std::string_view name, std::string_view value, std::string help, int has_argument) {
  SrunState& srun = state();
  const auto keep = [&](std::string text) { return srun.texts.emplace_back(std::move(text)).data(); };
  spank_option option{keep(fmt::format("rdma-{}", name)),
                      keep(std::string(value)),
                      keep(std::move(help)),
                      has_argument,
                      static_cast<int>(srun.names.size()),
                      take_option};
  srun.names.emplace_back(name);
  spank_option_register(spank, &option);
}

void launch_coordinator() {
  SrunState& srun = state();
  auto [ours, theirs] = make_socket_pair();
  ProcessSpec spec{.argv = {program_path().string(), "coordinate"},
                   .descriptors = {{theirs.get(), protocol::plugin_socket}}};
  spec.argv.insert(spec.argv.end(), srun.coordinator_arguments.begin(), srun.coordinator_arguments.end());
  if (srun.command_follows) {
    spec.argv.emplace_back("--command-follows");
  } else if (!srun.request.nodes.empty()) {
    spec.argv.push_back("--nodelist=" + srun.request.nodes);
  }
  Process& coordinator = srun.coordinator.emplace(spec);
  theirs.reset();
  srun.socket = std::move(ours);
  read_coordinator(false, Deadline(60s));
  srun.invitation = split(std::exchange(srun.from_coordinator, ""), " \n");
  if (srun.invitation.size() == 3) return;
  const auto status = coordinator.wait(Deadline(5s));
  if (status == static_cast<int>(ExitStatus::usage)) leave_srun(ExitStatus::usage, "");
  srun.coordinator.reset();
  leave_srun(ExitStatus::untested,
             status == static_cast<int>(ExitStatus::untested) ? "" : "the coordinator did not start");
}

}  // namespace

void register_options(spank_t spank) {
  constexpr int required = 1;
  constexpr int optional = 2;
  add_option(spank, "probe", "MODE", "Check the fabric, before the command if there is one: pair, matrix, scan or full",
             optional);
  for (const options::OptionInfo& option : std::span(options::option_table).first(options::srun_option_count)) {
    add_option(spank, option.name, option.value, fmt::format("{} (default: {})", option.help, option.by_default),
               required);
  }
  add_option(spank, "args", "OPTIONS", "Further options, perftest's too; see `rdma-probe run --help`", required);
}

void notice_probe_arguments() {
  SrunState& srun = state();
  srun.words = own_command_line();
  if (std::none_of(srun.words.begin(), srun.words.end(), [](auto& word) { return word.starts_with("--rdma-"); }))
    return;
  refuse_unknown_options();
  srun.command_follows = !environment_value(no_command_variable);
  unsetenv(no_command_variable);
  srun.early_callback_due = true;
  setenv(early_callback_variable, "", 1);
  srun.srun = getpid();
  on_exit(at_srun_exit, nullptr);
}

void start_coordinator() {
  SrunState& srun = state();
  if (srun.srun == 0 || srun.coordinator || (!srun.wanted && srun.coordinator_arguments.empty())) return;
  if (!srun.wanted) {
    leave_srun(ExitStatus::usage, fmt::format("--rdma{} needs --rdma-probe", srun.coordinator_arguments[0].substr(1)));
  }
  if (srun.request.heterogeneous) {
    leave_srun(ExitStatus::usage, "a heterogeneous step cannot be probed; probe each component in a step of its own");
  }
  try {
    launch_coordinator();
  } catch (const Error& error) {
    leave_srun(ExitStatus::untested, error.what());
  }
}

void announce_step(spank_t spank) {
  SrunState& srun = state();
  if (!srun.coordinator || std::exchange(srun.step_announced, true)) return;
  std::uint32_t job = 0;
  std::uint32_t step = 0;
  std::uint32_t nodes = 0;
  spank_get_item(spank, S_JOB_ID, &job);
  spank_get_item(spank, S_JOB_STEPID, &step);
  spank_get_item(spank, S_JOB_NNODES, &nodes);
  setenv(protocol::port_variable, srun.invitation[0].c_str(), 1);
  setenv(protocol::token_variable, srun.invitation[1].c_str(), 1);
  setenv(gate_variable, fmt::format("{} {:d}", srun.invitation[2], srun.command_follows).c_str(), 1);
  // The job's nodes are the step's only if there are as many; the coordinator checks.
  write_all(srun.socket.get(),
            fmt::format("{} {} {} {}\n", job, step, nodes, environment_value("SLURM_JOB_NODELIST").value_or("")),
            Deadline(10s));
}

}  // namespace rdma_probe::plugin
