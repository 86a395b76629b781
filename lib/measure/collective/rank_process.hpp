#pragma once

#include <optional>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "collective/log.hpp"
#include "rank/messages.hpp"

namespace rdma_probe::collective {

// The two ends of a running rank.
struct RankProcess {
  RankProcess();

  void send(const rank::Request& request) const;
  // Reads what has arrived. It gives nothing until a whole reply is there, and sets `closed` if none can come.
  std::optional<rank::Reply> receive();
  void read_log();

  Descriptor channel;
  Descriptor its_channel;
  Descriptor log_file;
  NcclLog log;
  bool closed = false;

 private:
  std::string inbox_;
  off_t log_bytes_read_ = 0;
};

// The process that starts and ends this node's ranks.
class Starter {
 public:
  // `held_task` leads to one in the task's place, and this waits until that is in its container. Without it, one is
  // started on the host. The ranks get the calling thread's cores.
  explicit Starter(Descriptor held_task);
  Starter(const Starter&) = delete;
  Starter& operator=(const Starter&) = delete;

  void start(int slot, const std::vector<std::string>& words, RankProcess& process);
  // How the rank ended, such as "was killed by signal 9".
  std::string end(int slot);
  // Ends every rank, and waits until their GPUs are free.
  void close();

 private:
  int exchange(const rank::StartRequest& request, const RankProcess* process, Duration limit);

  Descriptor socket_;
  std::optional<Process> own_;
  cpu_set_t cpus_{};
};

// rdma-probe-rank, beside this program.
std::string rank_program_path();

}  // namespace rdma_probe::collective
