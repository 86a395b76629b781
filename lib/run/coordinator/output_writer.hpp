#pragma once

#include <future>
#include <memory>

#include "coordinator/fleet.hpp"
#include "report/output.hpp"

namespace rdma_probe::coordinator {

// Writes the output files on a thread, so that a stalled file system holds up neither the verdict nor the heartbeats.
class OutputWriter {
 public:
  OutputWriter(std::shared_ptr<const RunRecord> report, std::vector<Path> paths);

  // Keeps the fleet turning meanwhile.
  void wait(Fleet& fleet, Duration limit) const;
  // Waits for the files or gives up on them, and says on stderr what went wrong. True if all were written.
  bool finish(Fleet& fleet);

 private:
  bool is_done() const { return written_.wait_for(0s) == std::future_status::ready; }

  std::shared_ptr<const RunRecord> report_;
  std::vector<Path> paths_;
  std::future<report::WrittenOutputs> written_;
};

}  // namespace rdma_probe::coordinator
