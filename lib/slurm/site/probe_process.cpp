#include "site/probe_process.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "report/document/document.hpp"

namespace rdma_probe::site {

ProbeResult run_probe(const ProbeRequest& request) {
  const Duration time_to_report = std::min<Duration>(30s, request.limit / 2);
  const Descriptor file(memfd_create("report", MFD_CLOEXEC));
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (!file || !nowhere) throw_errno("cannot create a file for the report");
  ProcessSpec spec{.argv = {own_program_path().string(), "coordinate-step"},
                   .environment = request.environment,
                   .descriptors = {{file.get(), report_descriptor}}};
  spec.argv.insert(spec.argv.end(), request.arguments.begin(), request.arguments.end());
  if (request.quiet) spec.descriptors.emplace_back(nowhere.get(), STDOUT_FILENO);
  std::fflush(stdout);
  Process probe(spec);
  std::optional<int> status;
  for (Duration waited = 0s; !status && waited < request.limit + time_to_report; waited += 1s) {
    if (waited >= request.limit && waited - 1s < request.limit) probe.signal(SIGTERM);
    if (request.every_second) request.every_second();
    status = probe.wait(Deadline(1s));
  }
  if (!status || lseek(file.get(), 0, SEEK_END) == 0) return {status.value_or(static_cast<int>(ExitStatus::untested))};
  return {*status, report::read_report(fmt::format("/proc/self/fd/{}", file.get()))};
}

}  // namespace rdma_probe::site
