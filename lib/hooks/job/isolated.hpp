#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "base/descriptor.hpp"

namespace rdma_probe::job {

// Work in a forked child, which can crash or hang without harm to the job. A thread would not do: one stuck in a
// driver keeps its process from ending, and slurmd waits both for that and for the end of its output.
class IsolatedWork {
 public:
  // `what` names it in the log. An exception from `work` is logged.
  IsolatedWork(std::string what, const std::function<void()>& work);
  IsolatedWork(const IsolatedWork&) = delete;
  IsolatedWork& operator=(const IsolatedWork&) = delete;
  ~IsolatedWork();

  // Passes on what the child logged, and gives it up at the deadline.
  void finish(Deadline deadline);

 private:
  std::string what_;
  pid_t child_ = -1;
  Descriptor messages_;
};

}  // namespace rdma_probe::job
