#include "check_process.hpp"

#include <poll.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {
namespace {

std::optional<std::string> site_argument(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (to_lower(argument).starts_with(prefix)) return std::string(argument.substr(prefix.size()));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> unasked_check_arguments(std::span<char*> site_arguments, std::uint32_t node_count) {
  const auto min_nodes = parse_number<std::uint32_t>(site_argument(site_arguments, "min_nodes=").value_or(""));
  if (min_nodes.value_or(0) == 0 || node_count < min_nodes) return {};
  std::vector<std::string> arguments{fmt::format("--min-nodes={}", min_nodes.value_or(0))};
  if (const auto on_fail = site_argument(site_arguments, "on_fail=")) arguments.push_back("--site-on-fail=" + *on_fail);
  return arguments;
}

std::vector<std::string> check_environment(std::vector<std::string> environment) {
  auto path = std::ranges::find_if(environment, [](const std::string& entry) { return entry.starts_with("PATH="); });
  if (path == environment.end()) path = environment.emplace(path, "PATH=/usr/bin");
  std::error_code ignored;
  const Path slurm_prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  *path += fmt::format(":{}:/usr/bin:/bin", (slurm_prefix / "bin").string());
  return environment;
}

CheckAnswer run_check_process(const std::vector<std::string>& arguments, const CheckCall& call) {
  // Counted in waits of a second, so that a suspended job does not time out. Each call to Slurm may take a minute.
  constexpr int silence_limit_s = 600;
  auto [ours, theirs] = make_socket_pair();
  ProcessSpec spec{.argv = {program_path().string(), "check-batch-job"},
                   .environment = call.environment,
                   .descriptors = {{theirs.get(), protocol::plugin_socket}}};
  spec.argv.insert(spec.argv.end(), arguments.begin(), arguments.end());
  if (call.reports_to_stderr) spec.descriptors.emplace_back(STDERR_FILENO, STDOUT_FILENO);
  Process check(spec);
  theirs.reset();
  std::string said;
  for (int silent_s = 0; silent_s < silence_limit_s; ++silent_s) {
    if (call.gives_up && call.gives_up()) return {};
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
