#include "check_process.hpp"

#include <poll.h>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {

CheckAnswer run_check_process(const std::vector<std::string>& arguments,
                              std::optional<std::vector<std::string>> environment) {
  // Counted in waits of a second, so that a suspended job does not time out. Each call to Slurm may take a minute.
  constexpr int silence_limit_s = 600;
  auto [ours, theirs] = make_socket_pair();
  ProcessSpec spec{.argv = {program_path().string(), "check-batch-job"},
                   .environment = std::move(environment),
                   .descriptors = {{theirs.get(), protocol::plugin_socket}}};
  spec.argv.insert(spec.argv.end(), arguments.begin(), arguments.end());
  Process check(spec);
  theirs.reset();
  std::string said;
  for (int silent_s = 0; silent_s < silence_limit_s; ++silent_s) {
    if (!wait_for(ours.get(), POLLIN, Deadline(1s))) continue;
    if (read_some(ours.get(), said) == ReadStatus::closed) break;
    silent_s = 0;
  }
  CheckAnswer answer{check.wait(Deadline(5s))};
  for (const std::string& line : split(said.substr(0, said.rfind('\n') + 1), "\n")) {
    const std::size_t equals = line.find('=');
    if (line.starts_with("stop ")) answer.stop_status = parse_number<int>(line.substr(5));
    if (line.starts_with("nodes ")) answer.nodes = line.substr(6);
    if (line.starts_with("set ")) answer.variables[line.substr(4, equals - 4)] = line.substr(equals + 1);
  }
  return answer;
}

}  // namespace rdma_probe::plugin
