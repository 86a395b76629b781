#pragma once

#include <functional>
#include <string>

#include "base/error.hpp"
#include "job/job.hpp"
#include "job/watchdog.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::hooks {

// Any status but 0 makes Slurm drain the node.
inline constexpr int drain_status = static_cast<int>(ExitStatus::fault);

struct HookRun {
  tcpx::HookSettings settings;
  job::Job job;
  job::Watchdog& watchdog;
};

struct Hook {
  std::string kind;  // "prolog" or "epilog"
  std::string description;
  // Both give false if the node cannot serve jobs as it is.
  bool (*run)(const HookRun&);
  bool (*dry_run)(const HookRun&);
  // As EpilogSlurmctld, where it runs as SlurmUser and has no settings. Null if it has no work there.
  void (*run_on_controller)(const job::Job&) = nullptr;
};

// The body of main(). Only `run` and `dry_run`, or a wrong option, can make the status non-zero.
int run_hook(const Hook& hook, int argc, char** argv);

// For a step that the job can do without: a failure is logged, and gives false.
bool attempt(std::string_view what, const std::function<void()>& step);

}  // namespace rdma_probe::hooks
