// In srun: the options, the coordinator's start, and srun's exit status.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <list>

#include "base/error.hpp"
#include "base/text.hpp"
#include "coordinator_process.hpp"
#include "options/option_table.hpp"
#include "own_step.hpp"
#include "plugin.hpp"
#include "protocol/batch.hpp"
#include "protocol/gate.hpp"
#include "protocol/handshake.hpp"
#include "srun_arguments.hpp"

namespace rdma_probe::plugin {
namespace {

// srun takes this for a use of --rdma-probe, and calls us back just after its first pass over the command line, when
// getopt's optind still marks the start of the command. Nothing else tells a command from an option's value.
constexpr const char* early_callback_variable = "SLURM_SPANK__SLURM_SPANK_OPTION_rdma_probe_rdma_probe";
constexpr const char* padded_variable = "SLURM_RDMA_PROBE_PADDED";
constexpr const char* no_command_variable = "SLURM_RDMA_PROBE_NO_COMMAND";

struct SrunState {
  std::list<std::string> texts;    // Slurm keeps pointers into these
  std::vector<std::string> names;  // of our options, by SPANK's `val`, without "rdma-"
  std::vector<std::string> words;
  std::size_t command_at = 0;  // in `words`
  pid_t pid = 0;               // srun's own, once a word of its command line looks like one of our options
  bool early_callback_due = false;
  bool command_follows = true;
  bool is_padded = false;  // for the shell gate
  bool wanted = false;
  bool turned_off = false;
  SrunRequest request;
  std::vector<std::string> coordinator_arguments;
  std::optional<CoordinatorProcess> coordinator;
  CoordinatorProcess::Invitation invitation;
  std::optional<OwnStep> own_step;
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

[[noreturn]] void refuse_option(const std::string& word) {
  leave_srun(ExitStatus::usage, fmt::format("'{}' is unknown or lacks its value; the probe's options are --rdma-{}",
                                            word, join(state().names, " --rdma-")));
}

// A step that was to be probed must not be launched without its gate.
template <class Work>
void or_leave_srun(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    leave_srun(ExitStatus::untested, error.what());
  }
}

// srun refuses to run without a command.
[[noreturn]] void restart_with_command() {
  restart_as(with_stand_in_command(state().words.front(), state().request), no_command_variable);
  leave_srun(ExitStatus::untested,
             fmt::format("cannot restart srun: {}; add a command, such as `true`", errno_text(errno)));
}

// If that fails, the nodes that have the plugin still hold their tasks back.
void restart_with_room_for_shell_gate() {
  std::vector<std::string> words = state().words;
  words.resize(words.size() + shell_gate_word_count);
  restart_as(words, padded_variable);
}

void find_command() {
  SrunState& srun = state();
  unsetenv(early_callback_variable);
  srun.command_at = std::clamp<std::size_t>(optind, 1, srun.words.size());
  srun.request = read_srun_options(std::span(srun.words).subspan(1, srun.command_at - 1));
  srun.request.heterogeneous = srun.request.heterogeneous || std::count(srun.words.begin(), srun.words.end(), ":") > 0;
  if (!srun.request.uses_probe_option) return;
  if (srun.request.is_async)
    leave_srun(ExitStatus::usage, "a step cannot be probed with --async, since srun must stay to run the probe");
  if (!srun.command_follows || srun.is_padded) return;
  if (srun.command_at < srun.words.size()) {
    if (takes_shell_gate(srun.request)) restart_with_room_for_shell_gate();
    return;
  }
  // It would take our command for its value.
  if (const SrunOption& last = srun.request.options.back(); lacks_probe_value(last)) refuse_option(last.name);
  if (srun.request.wants_terminal)
    leave_srun(ExitStatus::usage, "--pty needs a command, such as bash; leave it out to run only the probe");
  restart_with_command();
}

// scrontab takes a plugin's options, and then gives the job nothing of them.
int refuse_in_crontab(const std::string& name, const char* value) {
  slurm_error("rdma-probe: scrontab would drop --rdma-%s%s%s; give it to an srun or sbatch in the entry's command",
              name.c_str(), value != nullptr ? "=" : "", value != nullptr ? value : "");
  return -1;
}

int take_option(int index, const char* value, int remote) noexcept {
  SrunState& srun = state();
  if (remote != 0) return 0;
  try {
    if (spank_context() == S_CTX_ALLOCATOR) {
      if (std::string_view(program_invocation_short_name) == "scrontab")
        return refuse_in_crontab(srun.names.at(index), value);
      remember_batch_option(srun.names.at(index), value);
    } else if (std::exchange(srun.early_callback_due, false)) {
      find_command();
    } else {
      const std::string& name = srun.names.at(index);
      srun.wanted = srun.wanted || name == "probe";
      if (name == "probe") srun.turned_off = value != nullptr && means_off(value);
      if (name == "probe") srun.request.runs_ranks = value != nullptr && to_lower(value) == "nccl";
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

// srun's own complaint names no choices, and has another status. Only srun knows what another plugin offers.
void refuse_unknown_options() {
  for (const SrunOption& option : certain_options(std::span(state().words).subspan(1))) {
    if (option.name.starts_with("--rdma-") && !is_probe_option(option.name) && is_only_spank_plugin())
      refuse_option(option.words.front());
  }
}

// For one that refuse_unknown_options() could not be sure of.
void explain_option_error() {
  const SrunState& srun = state();
  if (optind < 2 || static_cast<std::size_t>(optind) > srun.words.size()) return;
  if (srun.words[optind - 1].starts_with("--rdma-")) refuse_option(srun.words[optind - 1]);
}

// Lets the coordinator finish its report, and gives srun the probe's status where the user's command has not run.
void at_srun_exit(int status, void* /*unused*/) noexcept try {
  SrunState& srun = state();
  if (getpid() != srun.pid) return;
  // srun ends with -1 for an option that it cannot read, and with other statuses for options that conflict.
  if (status != 0 && !srun.coordinator && (srun.early_callback_due || status == -1)) explain_option_error();
  if (!srun.coordinator) return;
  const std::optional<int> verdict = srun.coordinator->finish(status);
  srun.coordinator.reset();
  srun.own_step.reset();
  if (verdict) leave_srun(static_cast<ExitStatus>(*verdict), "");
  if (!srun.step_announced && status == 0) leave_srun(ExitStatus::untested, "untested: srun launched no step");
  if (!srun.command_follows && srun.step_announced)
    leave_srun(ExitStatus::untested, "untested: the coordinator gave no verdict");
} catch (const std::exception& error) {
  slurm_error("rdma-probe: %s", error.what());
  if (!state().command_follows) _exit(static_cast<int>(ExitStatus::untested));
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

// For a suggestion that the user can paste. A script that does not fit on a line is left for the user to fill in.
std::string for_suggestion(std::span<const std::string> words, const char* placeholder) {
  constexpr std::size_t most_bytes = 2000;
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_quote(word);
  return line.size() <= most_bytes && printable(line) == line ? line : placeholder;
}

std::vector<std::string> all_coordinator_arguments() {
  const SrunState& srun = state();
  std::vector<std::string> arguments = srun.coordinator_arguments;
  arguments.insert(arguments.end(), {"--nodelist", srun.request.named_nodes, "--exclude", srun.request.excluded_nodes});
  if (srun.request.inside_job) arguments.emplace_back("--inside-job");
  if (!srun.command_follows) return arguments;
  // An interpreter is among the first words, and a long one is a script.
  constexpr std::size_t most_words = 16;
  for (std::size_t i = srun.command_at; i < std::min(srun.words.size(), srun.command_at + most_words); ++i) {
    if (!srun.words[i].empty() && srun.words[i].size() < 512) arguments.push_back("--command-word=" + srun.words[i]);
  }
  arguments.insert(arguments.end(), {"--command-follows", "--srun-options",
                                     for_suggestion(options_without_layout(srun.request), "OPTIONS"), "--command",
                                     for_suggestion(std::span(srun.words).subspan(srun.command_at), "COMMAND")});
  return arguments;
}

void launch_coordinator() {
  SrunState& srun = state();
  CoordinatorProcess& coordinator = srun.coordinator.emplace(all_coordinator_arguments());
  if (const auto invitation = coordinator.await_invitation()) {
    srun.invitation = *invitation;
    return;
  }
  const auto status = coordinator.exit_status();
  if (status == static_cast<int>(ExitStatus::usage)) leave_srun(ExitStatus::usage, "");
  srun.coordinator.reset();
  leave_srun(ExitStatus::untested,
             status == static_cast<int>(ExitStatus::untested) ? "" : "the coordinator did not start");
}

void set_for_tasks(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) != 0) throw_errno("cannot set {}", name);
}

void invite_tasks(const StepShape& shape, int step_count, CoordinatorProcess& coordinator) {
  const SrunState& srun = state();
  const bool is_strict = srun.command_follows && srun.invitation.on_fail == name_of(protocol::OnFail::strict);
  set_for_tasks(protocol::port_variable, srun.invitation.port);
  set_for_tasks(protocol::token_variable, srun.invitation.token);
  set_for_tasks(gate_variable, fmt::format("{} {:d}", is_strict ? 3 : 0, srun.command_follows));
  set_for_tasks(fault_status_variable, srun.invitation.fault_status);
  if (srun.request.runs_ranks) set_for_tasks(runs_ranks_variable, "1");
  // The job's nodes are the step's only if there are as many; the coordinator checks.
  coordinator.tell(fmt::format("{} {} {} {} {} {}", shape.job, shape.step, shape.nodes, shape.tasks, step_count,
                               environment_value("SLURM_JOB_NODELIST").value_or("")));
}

// The command's step is launched whatever the verdict, since Slurm would keep the cores of one that never was.
void check_in_own_step(const StepShape& shape, CoordinatorProcess& coordinator) {
  SrunState& srun = state();
  invite_tasks(shape, 2, coordinator);
  std::optional<int> status = static_cast<int>(ExitStatus::untested);
  bool cancelled = false;
  try {
    OwnStep& step = srun.own_step.emplace(srun.request, shape);
    status = step.await_end();
    cancelled = step.was_cancelled();
  } catch (const Error& error) {
    slurm_error("rdma-probe: %s", error.what());
  }
  if (!status) return set_for_tasks(only_waits_variable, "1");
  std::optional<int> decided = coordinator.finish(*status);
  srun.coordinator.reset();
  srun.own_step.reset();
  if (!decided && (cancelled || status == 0)) decided = cancelled ? static_cast<int>(ExitStatus::untested) : 0;
  if (!decided) {
    slurm_error("rdma-probe: the check's own step failed, so it runs in the command's, with the first task's GPUs");
    launch_coordinator();
    return invite_tasks(shape, 1, srun.coordinator.value());
  }
  unsetenv(gate_variable);
  set_for_tasks(decided_variable, std::to_string(*decided));
}

}  // namespace

void restart_as(const std::vector<std::string>& words, const char* marker_variable) {
  const std::vector<char*> argv = exec_pointers(words);
  setenv(marker_variable, "1", 1);
  sigset_t none;
  sigset_t blocked;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, &blocked);
  // By its real name, which ps and pkill then still show.
  std::error_code ignored;
  execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), argv.data());
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  unsetenv(marker_variable);
}

void register_options(spank_t spank) {
  constexpr int required = 1;
  constexpr int optional = 2;
  add_option(spank, "probe", "MODE",
             "Check the fabric, before the command if there is one: pair, matrix, scan, full, soak, nccl or off",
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
  or_leave_srun(refuse_unknown_options);
  srun.command_follows = !environment_value(no_command_variable);
  unsetenv(no_command_variable);
  srun.is_padded = environment_value(padded_variable) && srun.words.size() > shell_gate_word_count;
  unsetenv(padded_variable);
  if (srun.is_padded) srun.words.resize(srun.words.size() - shell_gate_word_count);
  srun.early_callback_due = true;
  srun.pid = getpid();
  if (setenv(early_callback_variable, "", 1) != 0 || on_exit(at_srun_exit, nullptr) != 0)
    leave_srun(ExitStatus::untested, "srun is out of memory");
}

void start_coordinator() {
  SrunState& srun = state();
  if (srun.turned_off && !srun.command_follows) leave_srun(ExitStatus::usage, "--rdma-probe=off needs a command");
  if (srun.turned_off) return;
  if (srun.wanted && srun.words.empty()) leave_srun(ExitStatus::untested, "cannot read srun's command line in /proc");
  if (srun.pid == 0 || srun.coordinator || (!srun.wanted && srun.coordinator_arguments.empty())) return;
  if (!srun.wanted) {
    leave_srun(ExitStatus::usage, fmt::format("--rdma{} needs --rdma-probe", srun.coordinator_arguments[0].substr(1)));
  }
  if (srun.request.heterogeneous) {
    leave_srun(ExitStatus::usage, "a heterogeneous step cannot be probed; probe each component in a step of its own");
  }
  or_leave_srun(launch_coordinator);
}

bool has_probe_option() { return state().wanted; }

void announce_step(spank_t spank) {
  SrunState& srun = state();
  const bool has_shell_gate = std::exchange(srun.is_padded, false);
  if (has_shell_gate) or_leave_srun([&] { add_shell_gate(spank); });
  if (!srun.coordinator || std::exchange(srun.step_announced, true)) return;
  CoordinatorProcess& coordinator = *srun.coordinator;
  or_leave_srun([&] {
    const StepShape shape = shape_of_step(spank);
    const bool needs_own_step = has_shell_gate && shape.tasks > shape.nodes && binds_gpus_to_tasks(srun.request);
    needs_own_step ? check_in_own_step(shape, coordinator) : invite_tasks(shape, 1, coordinator);
  });
}

}  // namespace rdma_probe::plugin
