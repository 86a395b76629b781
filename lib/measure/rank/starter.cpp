// Starts ranks where it runs itself, and sees each to its end. The agent stays on the host, and cannot do that inside
// the job's container.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "rank/steps.hpp"

namespace rdma_probe::rank {
namespace {

constexpr int status_untested = 3;
// A driver takes a moment to free a GPU's memory, and a broken one never does.
constexpr int longest_end_ms = 5000;

// A rank has a process group of its own, which holds its wrapper's processes too.
int reap(pid_t& rank) {
  int status = 0;
  for (int waited_ms = 0; rank != 0;) {
    int raw = 0;
    const pid_t ended = waitpid(-rank, &raw, WNOHANG);
    if (ended == rank) status = raw;
    if (ended < 0) rank = 0;
    if (ended != 0) continue;
    if (++waited_ms > longest_end_ms) {
      rank = 0;
      return still_runs;
    }
    const timespec millisecond{0, 1'000'000};
    nanosleep(&millisecond, nullptr);
  }
  return status;
}

void kill_group(pid_t rank) {
  if (rank != 0) kill(-rank, SIGKILL);
}

[[noreturn]] void become_rank(StartRequest& request, std::array<int, 2> descriptors) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The task may be bound to its own share of the step's cores.
  sched_setaffinity(0, sizeof request.cpus, &request.cpus);
  for (const auto resource : {RLIMIT_MEMLOCK, RLIMIT_NOFILE}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
  dup2(descriptors[0], STDIN_FILENO);
  dup2(descriptors[0], STDOUT_FILENO);
  dup2(descriptors[1], STDERR_FILENO);
  dup2(open("/proc/self/exe", O_PATH), program_descriptor);
  std::array<char*, 512> words{};
  char* next = request.words.data();
  for (std::size_t i = 0; i < request.word_count && i + 1 < words.size(); ++i, next += std::strlen(next) + 1)
    words[i] = next;
  if (std::strcmp(words[0], program_name) == 0) {
    execv("/proc/self/exe", words.data());
  } else {
    execvp(words[0], words.data());
  }
  dprintf(STDERR_FILENO, "cannot start %s: %s\n", words[0], std::strerror(errno));
  _exit(127);
}

bool receive_request(int socket, StartRequest& request, std::array<int, 2>& descriptors) {
  iovec data{&request, sizeof request};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != sizeof request) return false;
  descriptors = {-1, -1};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message))
    std::memcpy(descriptors.data(), CMSG_DATA(rights), sizeof descriptors);
  return request.slot >= 0 && request.slot < most_ranks;
}

// strtol and sscanf have new versions from glibc 2.38.
int take_number(const char*& text) {
  int number = 0;
  for (; *text >= '0' && *text <= '9'; ++text) number = number * 10 + (*text - '0');
  if (*text == ',') ++text;
  return number;
}

}  // namespace

void serve_agent(int socket) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::array<pid_t, most_ranks> ranks{};
  StartRequest request;
  for (std::array<int, 2> descriptors{}; receive_request(socket, request, descriptors);) {
    pid_t& rank = ranks[request.slot];
    kill_group(rank);
    const int status = reap(rank);
    if (request.word_count > 0) {
      const pid_t child = fork();
      if (child == 0) become_rank(request, descriptors);
      if (child < 0) dprintf(descriptors[1], "cannot start a process: %s\n", std::strerror(errno));
      if (child > 0) setpgid(rank = child, child);
      for (const int descriptor : descriptors) close(descriptor);
    }
    send(socket, &status, sizeof status, MSG_NOSIGNAL);
  }
  for (const pid_t rank : ranks) kill_group(rank);
  for (pid_t& rank : ranks) reap(rank);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  close(socket);
}

void hold_task(const char* numbers, char** command) {
  const int agent = take_number(numbers);
  const int gate = take_number(numbers);
  const pid_t gate_process = take_number(numbers);
  fcntl(gate, F_SETFD, FD_CLOEXEC);
  serve_agent(agent);
  // The gate is a child, which the command must not inherit. It ends as soon as it has spoken, or was cancelled.
  int status = 0;
  if (read(gate, &status, sizeof status) != sizeof status) status = status_untested;
  waitpid(gate_process, nullptr, 0);
  if (status != start_the_command) _exit(status);
  execvp(command[0], command);
  // Slurm looks in the working directory last.
  if (errno == ENOENT) execv(command[0], command);
  const int code = errno;
  dprintf(STDERR_FILENO, "rdma-probe: cannot start %s: %s\n", command[0], std::strerror(code));
  _exit(code);
}

}  // namespace rdma_probe::rank
