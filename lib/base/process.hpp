#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/deadline.hpp"

namespace rdma_probe {
inline namespace base {

struct ProcessSpec {
  std::vector<std::string> argv;                        // a first word without '/' is looked up in PATH
  std::optional<std::vector<std::string>> environment;  // NAME=VALUE; by default this process's
  // {ours, the child's number}. Standard input is /dev/null unless listed, output and error are inherited unless
  // listed, and nothing else is passed on.
  std::vector<std::pair<int, int>> descriptors;
  bool own_process_group = false;  // out of reach of the terminal's Ctrl-C
};

// This process's environment, with these variables set.
std::vector<std::string> environment_with(const std::vector<std::pair<std::string, std::string>>& variables);
// The null-terminated array that exec() takes. It points into `words`.
std::vector<char*> exec_pointers(const std::vector<std::string>& words);

// To the hard limit. `resource` is an RLIMIT_ constant.
void raise_soft_limit(int resource);
std::string kernel_host_name();
// That, up to the first dot.
std::string local_host_name();

// A child with default signal handling, killed and reaped if it still runs when the object goes.
class Process {
 public:
  explicit Process(const ProcessSpec& spec);
  Process(Process&& other) noexcept : pid_(std::exchange(other.pid_, 0)), status_(other.status_) {}
  Process& operator=(Process&&) = delete;
  ~Process();

  void signal(int number) const;
  // The exit status, or 128 plus the signal. Absent if it still runs at the deadline.
  std::optional<int> wait(Deadline deadline);

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct ProcessOutput {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a program to its end with `input` on standard input. Throws if it cannot start or misses the deadline.
ProcessOutput run_process(ProcessSpec spec, std::string_view input, Deadline deadline);

}  // namespace base
}  // namespace rdma_probe
