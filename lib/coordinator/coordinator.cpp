#include "coordinator/coordinator.hpp"

#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "coordinator/round_runner.hpp"
#include "nodeconf/running_config.hpp"
#include "report/assemble.hpp"
#include "report/output.hpp"
#include "report/terminal.hpp"

namespace rdma_probe::coordinator {
namespace {

constexpr Duration longest_wait_in_queue = 24h;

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

// Signals become events, so that an interrupted run still reports what it has.
Descriptor watch_signals(Fleet& fleet) {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Descriptor events(signalfd(-1, &signals, SFD_CLOEXEC));
  fleet.switchboard().watch(events.get(), [&fleet] {
    fleet.interrupt();
    return false;
  });
  return events;
}

// Returns when the first agent could have arrived.
Clock::time_point gather(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet, Progress& progress) {
  const auto wait_while = [&](Deadline deadline, auto condition) {
    while (condition() && !fleet.complete() && !fleet.interrupted() && !deadline.expired() && launcher.tend(fleet)) {
      fleet.turn(100ms);
      progress.show("waiting for nodes", fleet.accounted_for(), fleet.expected());
    }
  };
  wait_while(Deadline(longest_wait_in_queue), [&] { return !launcher.underway(fleet); });
  const Clock::time_point start = Clock::now();
  wait_while(Deadline(settings.start_timeout), [] { return true; });
  // What a node said just before the step ended may still be unread.
  for (int turn = 0; turn < 3 && !fleet.complete(); ++turn) fleet.turn(20ms);
  return start;
}

ExitStatus status_of(Verdict verdict) {
  if (verdict == Verdict::healthy) return ExitStatus::healthy;
  return verdict == Verdict::faulty ? ExitStatus::fault : ExitStatus::untested;
}

bool stops_command(ExitStatus status, options::OnFail on_fail, bool interrupted) {
  if (status == ExitStatus::healthy) return false;
  if (interrupted || status == ExitStatus::usage) return true;
  if (on_fail == options::OnFail::warn) return false;
  return status == ExitStatus::fault || (status == ExitStatus::untested && on_fail == options::OnFail::strict);
}

ExitStatus assess_and_report(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet) {
  Progress progress;
  const Clock::time_point start = gather(settings, launcher, fleet, progress);
  const Absence never_arrived{"no-agent", fmt::format("its agent did not arrive in {}; {}",
                                                      format_duration(Clock::now() - start), launcher.advice(fleet))};
  const std::vector<Inventory> nodes = fleet.close_roll(launcher.node_order, never_arrived);
  if (nodes.empty()) throw Error("untested: {}", launcher.advice(fleet));
  RoundRunner runner(fleet, nodes, settings, progress);
  Assessment assessment =
      plan::assess_fabric(settings.plan, nodes, [&](const plan::Round& round) { return runner.run(round); });
  progress.clear();
  const report::RunFacts facts{.elapsed_s = to_seconds(Clock::now() - start),
                               .job_id = launcher.job_id,
                               .step_id = launcher.step_id,
                               .bidirectional = settings.plan.bidirectional,
                               .memory = settings.memory,
                               .options = settings.given,
                               .notes = settings.notes,
                               .interrupted = fleet.interrupted()};
  const report::Report report = report::make_report(facts, nodes, std::move(assessment));
  std::FILE* stream = launcher.command_follows ? stderr : stdout;
  std::fputs(report::render_terminal(report).c_str(), stream);
  std::fflush(stream);
  const ExitStatus status = status_of(report.assessment.verdict);
  const bool complete = report::write_outputs(report, settings.outputs) && !fleet.interrupted();
  return status == ExitStatus::healthy && !complete ? ExitStatus::untested : status;
}

}  // namespace

void prepare_run(options::RunSettings& settings, bool through_slurm) {
  report::check_output_paths(settings.outputs);
  auto& ports = settings.agent.bench.link.ports;
  if (!ports) ports = srun_port_range(through_slurm);
}

ExitStatus coordinate(const options::RunSettings& settings, Launcher& launcher) {
  raise_soft_limit(RLIMIT_NOFILE);
  const std::string token = random_hex(16);
  Fleet fleet(token, settings.agent);
  const Descriptor signals = watch_signals(fleet);
  if (!launcher.launch(fleet, token)) return ExitStatus::untested;
  const ExitStatus status =
      cli::status_or_complaint("rdma-probe", [&] { return assess_and_report(settings, launcher, fleet); });
  const bool stops = !launcher.command_follows || stops_command(status, settings.on_fail, fleet.interrupted());
  const int step_status = stops ? static_cast<int>(status) : 0;
  if (launcher.command_follows && status != ExitStatus::healthy) {
    std::fputs(stops ? "rdma-probe: the command is not started (--rdma-on-fail=warn would start it)\n"
                     : "rdma-probe: warning: starting the command although the fabric is not known to be healthy\n",
               stderr);
  }
  // Without a command the tasks end quietly, and the status comes from srun itself.
  fleet.announce(launcher.command_follows ? step_status : 0);
  for (const Deadline deadline(2s); fleet.anyone_connected() && !deadline.expired();) fleet.turn(deadline.remaining());
  launcher.conclude(fleet, step_status);
  return status;
}

}  // namespace rdma_probe::coordinator
