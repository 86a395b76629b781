// Holds a step's command back on a node that lacks the plugin, and perhaps our programs too.

#include <dlfcn.h>

#include <algorithm>

#include "base/error.hpp"
#include "plugin.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {
namespace {

constexpr std::string_view shell_gate_mark = ": rdma-probe gate\n";
bool shell_gate_removed = false;

}  // namespace

// It follows the rules of task_gate.cpp. Silence is counted in waits of a second, so that a suspended job does not time
// out. printf is a builtin, so the token reaches no command line. A plugin of another release has already removed the
// gate's variable when the shell starts.
std::string shell_gate_script() {
  constexpr const char* script = R"sh({mark}[ "${{{decided}:-0}}" = 0 ] || exit "${decided}"
[ -z "${gate}" ] || (
  coordinator=/dev/tcp/$SLURM_SRUN_COMM_HOST/${port} heard= silent=0 called=
  {{
    called=1
    printf '{greeting} %s {role} %s\n' "${token}" "$SLURMD_NODENAME" >&3
    while ((silent++ < {silence_limit_s})); do
      IFS= read -rt1 -u3 part
      status=$? heard+=$part
      ((status == 1)) && break
      ((status == 0)) || continue
      [[ $heard =~ verdict\ ([0-9]+)$ ]] && exit "${{BASH_REMATCH[1]}}"
      heard= silent=0
    done
  }} 2>/dev/null 3<>"$coordinator"
  sleep 3
  [ -z "$called" ] || true 2>/dev/null 3<>"$coordinator" || exit 3
  [[ ${gate} = 0* ]] || exit $(({fault_status} ? {fault_status} : 3))
  echo "rdma-probe: $SLURMD_NODENAME: warning: starting the command although no verdict arrived" >&2
) || exit
unset "${{!SLURM_RDMA_PROBE_@}}" "${{!SLURM_SPANK__SLURM_SPANK_OPTION_rdma_probe_@}}" "${{!_SLURM_SPANK_OPTION_rdma_probe_@}}"
exec -- "$0" "$@")sh";
  using fmt::arg;
  return fmt::format(fmt::runtime(script), arg("mark", shell_gate_mark), arg("gate", gate_variable),
                     arg("decided", decided_variable), arg("port", protocol::port_variable),
                     arg("token", protocol::token_variable),
                     arg("greeting", fmt::format("{} {}", protocol::greeting_word, protocol::wire_version)),
                     arg("role", name_of(protocol::Role::held)), arg("fault_status", fault_status_variable),
                     arg("silence_limit_s", protocol::coordinator_silence_limit_s));
}

// No SPANK call makes a command longer, and srun frees its words with an allocator of its own.
void add_shell_gate(spank_t spank) {
  const std::span<char*> command = step_command(spank);
  const auto copy_for_slurm = reinterpret_cast<char* (*)(const char*)>(dlsym(RTLD_DEFAULT, "slurm_xstrdup"));
  if (command.size() <= shell_gate_word_count) return;
  if (copy_for_slurm == nullptr) throw Error("this srun has no slurm_xstrdup; report that with its release");
  std::rotate(command.begin(), command.end() - shell_gate_word_count, command.end());
  command[0] = copy_for_slurm("/bin/bash");
  command[1] = copy_for_slurm("-pc");
  command[2] = copy_for_slurm(shell_gate_script().c_str());
}

// In the task's own process, where nothing but execve() is left to read the command.
void remove_shell_gate(spank_t spank) {
  const std::span<char*> command = step_command(spank);
  if (command.size() <= shell_gate_word_count || command[2] == nullptr ||
      !std::string_view(command[2]).starts_with(shell_gate_mark))
    return;
  *std::rotate(command.begin(), command.begin() + shell_gate_word_count, command.end()) = nullptr;
  shell_gate_removed = true;
}

bool had_shell_gate() { return shell_gate_removed; }

std::span<char*> reopen_room_before_command(spank_t spank) {
  const std::span<char*> command = step_command(spank);
  if (shell_gate_removed) std::rotate(command.begin(), command.end() - shell_gate_word_count, command.end());
  return command.first(shell_gate_word_count);
}

}  // namespace rdma_probe::plugin
