#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

void close_descriptors_from(int first, posix_spawn_file_actions_t& actions) {
#if __GLIBC_PREREQ(2, 34) && !defined(RDMA_PROBE_WITHOUT_CLOSEFROM)
  posix_spawn_file_actions_addclosefrom_np(&actions, first);
#else
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const int fd = parse_number<int>(name).value_or(-1);
    if (fd >= first && fcntl(fd, F_GETFD) == 0) posix_spawn_file_actions_addclose(&actions, fd);
  }
#endif
}

// Copies go above every target first, so that one redirection cannot overwrite the source of another.
std::vector<Descriptor> arrange_descriptors(const ProcessSpec& spec, posix_spawn_file_actions_t& actions) {
  int first_unused = STDERR_FILENO + 1;
  for (const auto& passed : spec.descriptors) first_unused = std::max(first_unused, passed.second + 1);
  std::vector<Descriptor> copies;
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [ours, theirs] : spec.descriptors) {
    copies.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, first_unused));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), theirs);
  }
  close_descriptors_from(first_unused, actions);
  return copies;
}

Descriptor memory_file(std::string_view content, Deadline deadline) {
  Descriptor file(memfd_create("rdma-probe", MFD_CLOEXEC));
  if (!file) throw_errno("cannot create a memory file");
  write_all(file.get(), content, deadline);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string memory_file_content(const Descriptor& file) {
  constexpr std::size_t max_bytes = std::size_t{64} << 20;
  std::string content;
  lseek(file.get(), 0, SEEK_SET);
  while (content.size() < max_bytes && read_some(file.get(), content) == ReadStatus::data) {
  }
  return content;
}

}  // namespace

std::vector<std::string> environment_with(const std::vector<std::pair<std::string, std::string>>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const auto& [name, value] : variables) {
    const std::string prefix = name + "=";
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(prefix); });
    entries.push_back(prefix + value);
  }
  return entries;
}

std::vector<char*> exec_pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void raise_soft_limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
}

std::string kernel_host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string local_host_name() {
  const std::string name = kernel_host_name();
  return name.substr(0, name.find('.'));
}

Process::Process(const ProcessSpec& spec) {
  const auto argv = exec_pointers(spec.argv);
  const auto environment = spec.environment ? exec_pointers(*spec.environment) : std::vector<char*>();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto copies = arrange_descriptors(spec, actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (spec.own_process_group ? POSIX_SPAWN_SETPGROUP : 0));
  const int code =
      posix_spawnp(&pid_, argv[0], &actions, &attributes, argv.data(), spec.environment ? environment.data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw Error("cannot start {}: {}", spec.argv[0], errno_text(code));
}

Process::~Process() {
  if (pid_ == 0) return;
  signal(SIGKILL);
  wait(Deadline(1s));
}

void Process::signal(int number) const {
  if (pid_ != 0 && !status_) kill(pid_, number);
}

std::optional<int> Process::wait(Deadline deadline) {
  for (Duration pause = 100us; !status_; pause = std::min<Duration>(pause * 2, 5ms)) {
    int raw = 0;
    const pid_t ended = waitpid(pid_, &raw, WNOHANG);
    if (ended == pid_) {
      status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    } else if (ended < 0 && errno == ECHILD) {
      status_ = 255;  // the host process reaped it, and took the status along
    } else if (deadline.expired()) {
      break;
    } else {
      std::this_thread::sleep_for(pause);
    }
  }
  return status_;
}

ProcessOutput run_process(ProcessSpec spec, std::string_view input, Deadline deadline) {
  const Descriptor in = memory_file(input, deadline);
  const Descriptor out = memory_file("", deadline);
  const Descriptor err = memory_file("", deadline);
  spec.descriptors = {{in.get(), STDIN_FILENO}, {out.get(), STDOUT_FILENO}, {err.get(), STDERR_FILENO}};
  const auto status = Process(spec).wait(deadline);
  if (!status) throw Error("{} did not finish before its deadline", spec.argv[0]);
  return {*status, memory_file_content(out), memory_file_content(err)};
}

}  // namespace base
}  // namespace rdma_probe
