#include "watch/nccl_port.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "node/patience.hpp"

namespace rdma_probe::watch {
namespace {

constexpr std::uint16_t default_port = 28028;
// JSON takes 600 bytes for each rank of each communicator, and this process counts towards the job's memory.
constexpr std::size_t most_answer_bytes = std::size_t{64} << 20;

struct JobProcess {
  Path folder;
  std::string job;
  std::optional<std::uint16_t> port;
};

// Those of any job whose environment this user may read.
std::vector<JobProcess> job_processes() {
  std::vector<JobProcess> processes;
  for (const std::string& name : list_folder("/proc")) {
    if (!parse_number<pid_t>(name)) continue;
    JobProcess process{Path("/proc") / name};
    std::ifstream environment(process.folder / "environ");
    for (std::string entry; std::getline(environment, entry, '\0');) {
      if (entry.starts_with("SLURM_JOB_ID=")) process.job = entry.substr(entry.find('=') + 1);
      if (entry.starts_with("NCCL_RAS_ADDR="))
        process.port = parse_number<std::uint16_t>(entry.substr(entry.rfind(':') + 1));
    }
    if (!process.job.empty()) processes.push_back(std::move(process));
  }
  return processes;
}

bool holds_socket(const JobProcess& process, const TcpListener& listener) {
  const std::string target = fmt::format("socket:[{}]", listener.inode);
  return std::ranges::any_of(list_folder(process.folder / "fd"), [&](const std::string& number) {
    std::error_code gone;
    return std::filesystem::read_symlink(process.folder / "fd" / number, gone) == target;
  });
}

NcclStatus ask(const TcpListener& port, bool as_json) {
  const Deadline deadline(status_answer_limit);
  const SocketAddress address(port.address == "0.0.0.0" ? "127.0.0.1"
                              : port.address == "::"    ? "::1"
                                                        : port.address,
                              port.port);
  const Descriptor socket = make_tcp_socket(address.family());
  if (connect_socket(socket, address, deadline) != 0) return {};
  // Before 2.28.7 the format is refused, and the answer is text.
  write_all(socket.get(), fmt::format("TIMEOUT 2\n{}VERBOSE STATUS\n", as_json ? "SET FORMAT json\n" : ""), deadline);
  std::string answer;
  while (answer.size() < most_answer_bytes && !deadline.expired() && wait_for(socket.get(), POLLIN, deadline)) {
    if (read_some(socket.get(), answer) == ReadStatus::closed) return read_nccl_status(answer);
  }
  return {};
}

NcclStatus ask_twice(const TcpListener& port, bool as_json, Duration gap) {
  const Deadline second(gap);
  NcclStatus before = ask(port, as_json);
  if (!before.answered || !before.waits) return before;
  std::this_thread::sleep_until(second.when());
  NcclStatus after = ask(port, as_json);
  // NCCL routes around a silent rank only after a while, and until then misses the ranks behind it too.
  const auto is_new = [&](const AwaitedRank& rank) { return std::ranges::count(before.awaited, rank) == 0; };
  const bool had_silent_ranks = after.has_silent_ranks();
  std::erase_if(after.awaited, is_new);
  after.waits = after.waits && (had_silent_ranks ? !after.awaited.empty() : after.count_sum == before.count_sum);
  return after;
}

}  // namespace

std::optional<TcpListener> find_status_port(const std::string& job) {
  // A process that is stuck in a driver can block whoever reads its environment.
  const auto found = node::run_with_patience<std::vector<JobProcess>>({job_processes}, 1s);
  const std::vector<JobProcess> processes = found.front().value_or(std::vector<JobProcess>());
  std::vector<std::uint16_t> ports{default_port};
  for (const JobProcess& process : processes) {
    if (process.job == job && process.port) ports = {*process.port, default_port};
  }
  const std::vector<TcpListener> listeners = read_tcp_listeners(Deadline(1s));
  for (const std::uint16_t port : ports) {
    const auto is_on_port = [&](const TcpListener& listener) { return listener.port == port; };
    // Jobs that share the port get its callers in turn.
    const auto is_foreign = [&](const TcpListener& listener) {
      return is_on_port(listener) && ((listener.uid != getuid() && listener.uid != 0) ||
                                      std::ranges::any_of(processes, [&](const JobProcess& process) {
                                        return process.job != job && holds_socket(process, listener);
                                      }));
    };
    const auto own = std::ranges::find_if(listeners, is_on_port);
    if (own != listeners.end() && std::ranges::none_of(listeners, is_foreign)) return *own;
  }
  return std::nullopt;
}

// Text is short however large the job is. Only JSON shows every rank's counts, and so who waits for whom, and whether
// other communicators move.
NcclStatus look_for_standstill(const TcpListener& port) {
  NcclStatus status = ask_twice(port, false, standstill);
  if (!status.waits || status.has_silent_ranks()) return status;
  NcclStatus detailed = ask_twice(port, true, 1s);
  return detailed.answered ? detailed : status;
}

}  // namespace rdma_probe::watch
