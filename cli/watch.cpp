#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/commands.hpp"
#include "node/selection.hpp"
#include "options/policy.hpp"
#include "watch/node_service.hpp"
#include "watch/ranking.hpp"
#include "watch/step.hpp"

namespace rdma_probe::commands {
namespace {

void declare_duration(cli::CommandLine& line, const std::string& name, Duration& value, const std::string& help) {
  const auto take = [name, &value](const std::string& text) {
    value = parse_duration(text);
    if (value < 100ms || value > 24h) throw UsageError("{} must be from 100ms to 24h, not {}", name, text);
  };
  line.option(name, take, "TIME", fmt::format("{} (default: {}s)", help, value / 1s));
}

void declare_devices(cli::CommandLine& line, std::string& devices) {
  const auto take = [&devices](const std::string& list) {
    node::parse_port_patterns(split(list, ","));
    devices += (devices.empty() ? "" : ",") + list;
  };
  line.option("--dev", take, "LIST",
              "Only these ports or interfaces: NAME[:PORT], comma-separated; ^NAME leaves one out");
}

}  // namespace

ExitStatus watch_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe watch",
                        "Says why a running job is slow or hung. It reads the NICs' counters and NCCL's status port,\n"
                        "and then adds less than a second of traffic to see which NIC has no room to spare.");
  watch::StepSettings settings;
  std::optional<std::string> job;
  std::optional<std::string> top;
  std::optional<std::string> agent_path;
  bool json = false;
  line.option("-j,--job", job, "ID", "The job, as squeue shows it");
  declare_duration(line, "--interval", settings.interval, "How long to watch; Ctrl-C ends it early");
  declare_devices(line, settings.devices);
  line.flag("--passive", settings.passive, "Send nothing over the NICs; the verdict is then never healthy");
  line.option("--top", top, "N", "Show so many NICs (default: 10)");
  line.flag("--json", json, "Print JSON, with every NIC");
  declare_duration(line, "--timeout", settings.timeout, "How long to wait for a node");
  line.option("--agent-path", agent_path, "FILE", "Where rdma-probe is on the nodes (default: as here)");
  line.parse(arguments);
  if (!job) throw UsageError("name the job with --job ID; `squeue --me` lists yours");
  const std::size_t rows = top ? parse_number<std::size_t>(*top).value_or(0) : 10;
  if (rows == 0) throw UsageError("--top must be a whole number above 0, not '{}'", top.value_or(""));
  settings.agent_path = agent_path ? Path(*agent_path) : own_program_path();
  // The tasks do not start in this folder.
  if (settings.agent_path.has_parent_path()) settings.agent_path = std::filesystem::absolute(settings.agent_path);
  options::read_policy(read_config(config_path()), settings.policy);

  const watch::Ranking ranking =
      watch::rank_nics(watch::sample_job(watch::find_running_job(*job), settings), settings.policy);
  fmt::print("{}", json ? json_text(ranking) : watch::screen_text(ranking, rows));
  return exit_status_of(ranking.verdict);
}

ExitStatus watch_node_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe watch-node", "Serves `rdma-probe watch`, which starts it.");
  std::string devices;
  declare_devices(line, devices);
  line.parse(arguments);
  watch::serve_watch(devices);
}

}  // namespace rdma_probe::commands
