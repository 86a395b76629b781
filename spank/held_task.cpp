#include <fcntl.h>
#include <sys/prctl.h>

#include <cstring>

#include "base/error.hpp"
#include "node_verdict.hpp"
#include "rank/messages.hpp"

namespace rdma_probe::plugin {
namespace {

// It stays open for the program that the task becomes.
int keep_open(const Descriptor& descriptor) { return fcntl(descriptor.get(), F_DUPFD, STDERR_FILENO + 1); }

}  // namespace

std::optional<HeldTask> hold_task(spank_t spank, bool command_follows) noexcept try {
  const bool has_room = had_shell_gate() || (!command_follows && step_command(spank).size() >= shell_gate_word_count);
  if (!task_variable(spank, runs_ranks_variable) || task_variable(spank, only_waits_variable) || !has_room ||
      is_in_container())
    return std::nullopt;
  // The container need not have the program, so the task runs it from a descriptor.
  const Path path = program_path().replace_filename(rank::program_name);
  const Descriptor program(access(path.c_str(), X_OK) == 0 ? open(path.c_str(), O_PATH | O_CLOEXEC) : -1);
  if (!program) return std::nullopt;
  auto [for_agent, to_agent] = make_socket_pair(SOCK_SEQPACKET);
  auto [gate, to_gate] = make_socket_pair();
  const pid_t task = getpid();
  const pid_t child = fork();
  if (child < 0) throw_errno("cannot fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != task) _exit(0);
    return HeldTask{false, std::move(for_agent), std::move(gate)};
  }
  static std::array<std::array<char, 48>, shell_gate_word_count> words;
  fmt::format_to(words[0].data(), "/proc/self/fd/{}", fcntl(program.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  fmt::format_to(words[1].data(), "{}", rank::hold_flag);
  fmt::format_to(words[2].data(), "{},{},{}", keep_open(to_agent), keep_open(to_gate), child);
  const std::span<char*> room = reopen_room_before_command(spank);
  for (std::size_t i = 0; i < words.size(); ++i) room[i] = words[i].data();
  return HeldTask{true};
} catch (const std::exception& error) {
  slurm_error("rdma-probe: the ranks will run outside the task: %s", error.what());
  return std::nullopt;
}

void HeldTask::release(std::optional<int> status) const {
  const int word = status.value_or(rank::start_the_command);
  send(gate.get(), &word, sizeof word, MSG_NOSIGNAL);
  _exit(0);
}

}  // namespace rdma_probe::plugin
