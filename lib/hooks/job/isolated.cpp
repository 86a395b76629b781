#include "job/isolated.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

#include "base/error.hpp"
#include "job/log.hpp"

namespace rdma_probe::job {
namespace {

// Follows the child's last message. The end of the stream would come only once all its threads had gone.
constexpr char finished_mark = '\0';

[[noreturn]] void be_child(const std::string& what, const std::function<void()>& work, int messages) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(messages, STDOUT_FILENO);
  dup2(messages, STDERR_FILENO);
  try {
    work();
  } catch (const std::exception& error) {
    log_warning("{} failed: {}", what, error.what());
  }
  _exit(write(messages, &finished_mark, 1) == 1 ? 0 : 1);
}

}  // namespace

IsolatedWork::IsolatedWork(std::string what, const std::function<void()>& work) : what_(std::move(what)) {
  auto ends = make_socket_pair();
  child_ = fork();
  if (child_ < 0) throw_errno("cannot start a process for {}", what_);
  if (child_ == 0) be_child(what_, work, ends.second.get());
  messages_ = std::move(ends.first);
}

// Not waited for: it may be stuck in the kernel, and init reaps it once we have ended.
IsolatedWork::~IsolatedWork() { kill(child_, SIGKILL); }

void IsolatedWork::finish(Deadline deadline) {
  std::string text;
  bool open = true;
  while (open && !text.ends_with(finished_mark) && wait_for(messages_.get(), POLLIN, deadline)) {
    open = read_some(messages_.get(), text) != ReadStatus::closed;
  }
  std::fputs(text.c_str(), stderr);
  if (text.ends_with(finished_mark)) return;
  kill(child_, SIGKILL);
  log_warning("{} {}, and is skipped", what_, open ? "did not end within cache_timeout_s" : "crashed");
}

}  // namespace rdma_probe::job
