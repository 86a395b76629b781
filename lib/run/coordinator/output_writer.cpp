#include "coordinator/output_writer.hpp"

#include <cstdio>
#include <system_error>
#include <thread>

#include "base/text.hpp"

namespace rdma_probe::coordinator {

OutputWriter::OutputWriter(std::shared_ptr<const RunRecord> report, std::vector<Path> paths)
    : report_(std::move(report)), paths_(std::move(paths)) {
  // The thread may outlive this object, so it owns all that it uses.
  const auto task = std::make_shared<std::packaged_task<report::WrittenOutputs()>>(
      [kept = report_, files = paths_] { return kept ? report::try_outputs(*kept, files) : report::WrittenOutputs{}; });
  written_ = task->get_future();
  if (!report_ || paths_.empty()) {
    (*task)();
    return;
  }
  try {
    std::thread([task] { (*task)(); }).detach();
  } catch (const std::system_error&) {
    (*task)();
  }
}

void OutputWriter::wait(Fleet& fleet, Duration limit) const {
  for (const Deadline deadline(limit); !deadline.expired();) {
    if (written_.wait_for(50ms) == std::future_status::ready) return;
    fleet.turn(0s);
  }
}

bool OutputWriter::finish(Fleet& fleet) {
  // Whoever interrupts a run does not want to wait long, and Slurm follows its SIGTERM with a SIGKILL.
  constexpr Duration limit_once_interrupted = 3s;
  const Clock::time_point start = Clock::now();
  for (const Deadline deadline(protocol::longest_output_wait);
       !is_done() && !fleet.interrupted() && !deadline.expired();)
    wait(fleet, 100ms);
  wait(fleet, limit_once_interrupted);
  if (is_done()) {
    const report::WrittenOutputs written = written_.get();
    std::fputs(written.complaints.c_str(), stderr);
    return written.complete;
  }
  const std::string complaint =
      fmt::format("rdma-probe: gave up writing {} after {:.0f} s; check that its file system answers\n",
                  printable(join({paths_.begin(), paths_.end()}, ", ")), to_seconds(Clock::now() - start));
  std::fputs(complaint.c_str(), stderr);
  std::fputs(report::rescue_results(*report_).c_str(), stderr);
  return false;
}

}  // namespace rdma_probe::coordinator
