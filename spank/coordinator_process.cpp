#include "coordinator_process.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "plugin.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {
namespace {

ProcessSpec coordinator_spec(const std::vector<std::string>& arguments, const Descriptor& socket) {
  ProcessSpec spec{.argv = {program_path().string(), "coordinate"},
                   .descriptors = {{socket.get(), protocol::plugin_socket}}};
  spec.argv.insert(spec.argv.end(), arguments.begin(), arguments.end());
  return spec;
}

}  // namespace

CoordinatorProcess::CoordinatorProcess(const std::vector<std::string>& arguments)
    : CoordinatorProcess(arguments, make_socket_pair()) {}

CoordinatorProcess::CoordinatorProcess(const std::vector<std::string>& arguments,
                                       std::pair<Descriptor, Descriptor> ends)
    : socket_(std::move(ends.first)), process_(coordinator_spec(arguments, ends.second)) {}

std::string CoordinatorProcess::read(bool to_end, Deadline deadline) {
  std::string text;
  while ((to_end || !text.ends_with('\n')) && wait_for(socket_.get(), POLLIN, deadline) &&
         read_some(socket_.get(), text) != ReadStatus::closed) {
  }
  return text;
}

std::optional<CoordinatorProcess::Invitation> CoordinatorProcess::await_invitation() {
  const std::vector<std::string> words = split(read(false, Deadline(60s)), " \n");
  if (words.size() != 4) return std::nullopt;
  return Invitation{words[0], words[1], words[2], words[3]};
}

void CoordinatorProcess::tell(const std::string& line) {
  try {
    write_all(socket_.get(), line + "\n", Deadline(10s));
  } catch (const Error& error) {
    slurm_debug("rdma-probe: the coordinator has gone: %s", error.what());
  }
}

std::optional<int> CoordinatorProcess::finish(int srun_status) {
  tell(std::to_string(srun_status));
  shutdown(socket_.get(), SHUT_WR);
  return parse_number<int>(trim(read(true, Deadline(protocol::longest_output_wait + 60s))));
}

}  // namespace rdma_probe::plugin
