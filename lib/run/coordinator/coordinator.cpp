#include "coordinator/coordinator.hpp"

#include <sys/resource.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "coordinator/agent_stream.hpp"
#include "coordinator/bootstrap_check.hpp"
#include "coordinator/collective_runner.hpp"
#include "coordinator/conclusion.hpp"
#include "coordinator/ending.hpp"
#include "coordinator/nic_places.hpp"
#include "coordinator/soak_runner.hpp"
#include "nodeconf/running_config.hpp"
#include "plan/collectives.hpp"
#include "report/clock.hpp"
#include "report/document/document.hpp"
#include "report/output.hpp"
#include "site/suspects.hpp"

namespace rdma_probe::coordinator {
namespace {

constexpr Duration longest_wait_in_queue = 24h;

// Returns when the first agent could have arrived.
Clock::time_point gather(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet, Progress& progress) {
  const auto wait_while = [&](Duration limit, auto condition) {
    const Duration end = fleet.run_time() + limit;
    while (condition() && !fleet.complete() && !fleet.interrupted() && fleet.run_time() < end &&
           launcher.check_arrivals(fleet)) {
      fleet.turn(100ms);
      progress.show(
          [&] { return fmt::format("waiting for nodes: {} of {}", fleet.accounted_for(), fleet.expected()); });
    }
  };
  wait_while(longest_wait_in_queue, [&] { return !launcher.underway(fleet); });
  const Clock::time_point start = Clock::now();
  wait_while(settings.start_timeout, [] { return true; });
  // What a node said just before the step ended may still be unread.
  for (int turn = 0; turn < 3 && !fleet.complete(); ++turn) fleet.turn(20ms);
  return start;
}

std::string why_agents_are_missing(const Launcher& launcher, const Fleet& fleet, Duration waited) {
  if (fleet.complete()) return "";
  if (auto reason = launcher.queue_reason(fleet)) return std::move(*reason);
  if (fleet.interrupted()) return "the run was cancelled before the agent arrived";
  const char* subject = fleet.anyone_greeted() ? "its agent" : "the agents";
  return fmt::format("{} did not arrive in {}; {}", subject, format_duration(waited), launcher.advice(fleet));
}

// While it lasts, the settings that agents send enter the record.
class SettingsIntake {
 public:
  SettingsIntake(Fleet& fleet, std::vector<Inventory>& nodes) : fleet_(fleet) { fleet.settings_go_to = &nodes; }
  SettingsIntake(const SettingsIntake&) = delete;
  SettingsIntake& operator=(const SettingsIntake&) = delete;
  ~SettingsIntake() { fleet_.settings_go_to = nullptr; }

 private:
  Fleet& fleet_;
};

// The bootstrap is checked once the ranks have started, on the interface that their library has really chosen.
void run_collectives(plan::Probe& probe, CollectiveRunner& runner, NcclOrders& orders, Duration call_limit) {
  runner.start_ranks();
  BootstrapCheck(orders, probe.evidence.nodes).finish(call_limit);
  for (bool goes_on = true; goes_on;) {
    probe.judge_again();
    const std::vector<Collective> results =
        runner.run(plan::next_communicators(probe.fabric, probe.diagnosis.conclusions));
    probe.evidence.collectives.insert(probe.evidence.collectives.end(), results.begin(), results.end());
    goes_on = !results.empty();
  }
}

void measure(plan::Probe& probe, const options::RunSettings& settings, Fleet& fleet, Progress& progress) {
  timeline::Recorder recorder(probe.evidence);
  Dispatcher dispatcher(fleet, probe.evidence.nodes, settings, recorder);
  AgentStream stream(dispatcher, probe.evidence.nodes, settings, progress);
  NcclOrders orders(fleet);
  const Duration call_limit = protocol::bootstrap_call_limit(settings.agent);
  std::optional<BootstrapCheck> bootstrap;
  if (!settings.agent.nccl) bootstrap.emplace(orders, probe.evidence.nodes);
  probe.run(stream,
            [&](const plan::SoakPlan& plan) { return SoakRunner(fleet, dispatcher, recorder, progress).run(plan); });
  if (bootstrap) bootstrap->finish(call_limit);
  if (settings.agent.nccl && !fleet.interrupted()) {
    CollectiveRunner runner(fleet, orders, probe.evidence.nodes, settings, progress,
                            [&] { return dispatcher.now_s(); });
    run_collectives(probe, runner, orders, call_limit);
  }
  recorder.finish(dispatcher.now_s());
  if (recorder.event_count() > 0 || !bootstrap || bootstrap->has_failures()) probe.judge_again();
}

RunRecord assess(const options::RunSettings& settings, const std::optional<cabling::FabricMap>& map, Launcher& launcher,
                 Fleet& fleet) {
  Progress progress;
  const Clock::time_point start = gather(settings, launcher, fleet, progress);
  const Absence never_arrived{"no-agent", why_agents_are_missing(launcher, fleet, Clock::now() - start)};
  std::vector<Inventory> nodes = fleet.number_nodes(launcher.node_order, never_arrived);
  if (nodes.empty()) throw Error("untested: {}", never_arrived.reason);
  RunRecord run{std::move(nodes), settings.plan, settings.policy};
  run.version = RDMA_PROBE_VERSION;
  for (Inventory& node : run.nodes) run.cluster = std::max(run.cluster, std::exchange(node.cluster, {}));
  run.memory = settings.memory;
  run.options = settings.given;
  run.notes = settings.notes;
  if (auto note = map ? place_nics(*map, run.nodes) : std::nullopt) run.notes.push_back(std::move(*note));
  plan::Probe probe(std::move(run));
  const SettingsIntake intake(fleet, probe.evidence.nodes);
  measure(probe, settings, fleet, progress);
  probe.evidence.interrupted |= fleet.interrupted();
  run = conclude(probe);
  progress.clear();
  run.job_id = launcher.job_id;
  run.step_id = launcher.step_id;
  run.elapsed_s = to_seconds(Clock::now() - start);
  const double now_s = to_seconds(std::chrono::system_clock::now().time_since_epoch());
  run.started_at = report::timestamp(now_s - run.elapsed_s);
  run.finished_at = report::timestamp(now_s);
  return run;
}

}  // namespace

std::optional<PortRange> srun_port_range(bool through_slurm) {
  try {
    const nodeconf::SlurmConfig config = through_slurm && nodeconf::slurm_config_is_elsewhere()
                                             ? nodeconf::read_running_config()
                                             : nodeconf::read_slurm_config(nodeconf::slurm_config_path());
    const auto range = config.value("SrunPortRange");
    return range ? std::optional(parse_port_range(*range)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // a host without Slurm
  }
}

void prepare_run(options::RunSettings& settings, bool through_slurm) {
  report::check_output_paths(settings.outputs);
  auto& ports = settings.agent.bench.link.ports;
  if (!ports) ports = srun_port_range(through_slurm);
}

ExitStatus coordinate(const options::RunSettings& settings, Launcher& launcher) {
  // A bad map is refused before any job is started.
  const auto map = settings.fabric_map ? std::optional(cabling::read_fabric_map(*settings.fabric_map)) : std::nullopt;
  raise_soft_limit(RLIMIT_NOFILE);
  const std::string token = random_hex(16);
  Fleet fleet(token, settings.agent);
  fleet.watch_signals();
  if (!launcher.launch(fleet, token)) return ExitStatus::untested;
  std::shared_ptr<const RunRecord> report;
  const ExitStatus status = cli::status_or_complaint("rdma-probe", [&] {
    report = std::make_shared<const RunRecord>(
        options::with_spelling(launcher.spelling, [&] { return assess(settings, map, launcher, fleet); }));
    // Before the verdict, which may end the job.
    if (launcher.tells_site) site::tell_site_of_findings(*report);
    if (launcher.report_descriptor) write_all(*launcher.report_descriptor, report::render_json(*report), Deadline(60s));
    return exit_status_of(report->verdict);
  });
  return end_run(settings, launcher, fleet, std::move(report), status);
}

}  // namespace rdma_probe::coordinator
