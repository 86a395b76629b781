#include "coordinator/ending.hpp"

#include <cstdio>
#include <thread>

#include "base/text.hpp"
#include "coordinator/output_writer.hpp"
#include "protocol/gate.hpp"
#include "report/formats.hpp"
#include "report/wording.hpp"
#include "site/requeue.hpp"

namespace rdma_probe::coordinator {
namespace {

// A command may want to read the report, but a stalled file system must not keep it from starting.
constexpr Duration longest_wait_before_command = 5s;
constexpr Duration longest_wait_for_goodbyes = 2s;
constexpr Duration longest_wait_for_requeue = 10s;
constexpr Duration longest_step = 365 * 24h;

protocol::GateEvent gate_event_of(ExitStatus status) {
  if (status == ExitStatus::healthy) return protocol::GateEvent::healthy;
  if (status == ExitStatus::fault) return protocol::GateEvent::faulty;
  return status == ExitStatus::usage ? protocol::GateEvent::bad_usage : protocol::GateEvent::untested;
}

void say(const std::string& text) { std::fputs(text.c_str(), stderr); }

class Ending {
 public:
  Ending(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet,
         std::shared_ptr<const RunRecord> report, ExitStatus status)
      : settings_(settings),
        launcher_(launcher),
        fleet_(fleet),
        report_(std::move(report)),
        status_(status),
        gate_(settings.gate) {}

  ExitStatus run() {
    fleet_.turn(0s);
    check_for_cancellation();
    gate_.take(gate_event_of(status_));
    // Every task ended without us, as when a firewall keeps them out.
    const bool came_too_late = launcher_.step_ended() && !(cancelled_ && fleet_.anyone_greeted());
    if (gate_.is_open() && launcher_.command_follows && !came_too_late) {
      if (start_command()) return status_;
    } else {
      stop_step();
    }
    if (!launcher_.command_follows) return close_without_command();
    if (came_too_late) {
      say(fmt::format("rdma-probe: {}; the step {} before a verdict could reach it\n",
                      report::verdict_in_brief(report_.get()), cancelled_ ? "was cancelled" : "ended"));
    } else {
      close_stopped_step();
    }
    return status_;
  }

 private:
  void check_for_cancellation() {
    fleet_.turn_while([this] { return fleet_.anyone_awaited() && !fleet_.interrupted(); }, longest_step);
    cancelled_ = fleet_.interrupted() || fleet_.ended_task();
    if (cancelled_) gate_.take(protocol::GateEvent::cancelled);
  }

  // False if a cancellation came first.
  bool start_command() {
    OutputWriter writer(report_, settings_.outputs);
    print_report();
    writer.wait(fleet_, longest_wait_before_command);
    fleet_.turn(0s);
    check_for_cancellation();
    if (gate_.is_open() && status_ != ExitStatus::healthy) {
      say(fmt::format(
          "rdma-probe: warning: starting the command although the fabric is {}\n",
          status_ == ExitStatus::fault ? report::verdict_in_brief(report_.get()) : "not known to be healthy"));
    }
    fleet_.announce(gate_.stop_status());
    if (!gate_.is_open()) await_end_of_step();
    writer.finish(fleet_);
    if (!gate_.is_open()) return false;
    // A node with a slow prolog or a frozen agent asks late, and the command needs its tasks too.
    report_.reset();
    const auto some_may_ask = [this] { return fleet_.anyone_unreached() || launcher_.tasks_may_come_late; };
    fleet_.turn_while([&] { return some_may_ask() && !fleet_.interrupted() && !launcher_.step_ended(); }, longest_step);
    return true;
  }

  // The nodes hear first, since any write may stall. The report comes after what srun has to say about the step's end.
  void stop_step() {
    // Without a command the tasks end quietly, and the status comes from srun itself.
    fleet_.announce(launcher_.command_follows ? gate_.stop_status() : 0);
    OutputWriter writer(report_, settings_.outputs);
    await_end_of_step();
    const bool printed = print_report();
    complete_ = writer.finish(fleet_) && printed;
  }

  void await_end_of_step() {
    fleet_.turn_while([this] { return fleet_.anyone_connected(); }, longest_wait_for_goodbyes);
    launcher_.end_step(fleet_);
  }

  bool print_report() const {
    if (!report_) return true;
    std::FILE* stream = launcher_.command_follows ? stderr : stdout;
    const std::string text = options::spell_options(report::render_terminal(*report_), launcher_.spelling);
    if (std::fputs(text.c_str(), stream) >= 0 && std::fflush(stream) == 0) return true;
    say(fmt::format("rdma-probe: cannot write to standard output: {}\n", errno_text(errno)));
    std::clearerr(stream);
    return false;
  }

  // It waits for Slurm's signal, so that the job's script does not go on to its next line.
  bool requeue() {
    const bool wanted = settings_.gate.on_fail == protocol::OnFail::requeue && launcher_.may_requeue;
    if (!wanted || status_ != ExitStatus::fault || cancelled_ ||
        !site::requeue_own_job(*report_, settings_.max_requeues))
      return false;
    std::this_thread::sleep_for(longest_wait_for_requeue);
    return true;
  }

  ExitStatus close_without_command() {
    if (fleet_.interrupted()) say("rdma-probe: the run was cancelled\n");
    // A user who only probes does not expect the site's default to end the job.
    const bool requeued = !settings_.on_fail_is_sites && requeue();
    // Outside a job the report's own last lines say what to do.
    if (status_ == ExitStatus::fault && launcher_.srun_call.inside_job && !requeued) {
      const std::string way = way_around_faults(*report_, launcher_.srun_call);
      if (!way.empty()) say(fmt::format("rdma-probe: {}\n{}", report::verdict_in_brief(report_.get()), way));
    }
    const bool falls_short = status_ == ExitStatus::healthy && (!complete_ || cancelled_);
    const ExitStatus status = falls_short ? ExitStatus::untested : status_;
    launcher_.leave(static_cast<int>(status));
    return status;
  }

  void close_stopped_step() {
    const int status = gate_.stop_status();
    if (requeue()) return launcher_.leave(status);
    // A node that never reported may lack the plugin, and then nothing held its command back.
    std::string outcome = fmt::format(
        "{} (status {})", fleet_.everyone_greeted() ? "the command is not started" : "the command is stopped", status);
    std::string cause = report::verdict_in_brief(report_.get());
    std::string way;
    if (cancelled_) {
      cause = fleet_.interrupted()
                  ? "the step was cancelled"
                  : fmt::format("the task on {} was cancelled or killed", printable(fleet_.ended_task().value_or("")));
    } else if (status_ == ExitStatus::usage) {
      cause = "the options do not fit these nodes";
    } else {
      outcome += "; --rdma-on-fail=warn would start it";
      if (report_) way = way_around_faults(*report_, launcher_.srun_call);
    }
    say(fmt::format("rdma-probe: {}\nrdma-probe: {}\n{}", cause, outcome, way));
    launcher_.leave(status);
  }

  const options::RunSettings& settings_;
  Launcher& launcher_;
  Fleet& fleet_;
  std::shared_ptr<const RunRecord> report_;
  ExitStatus status_;
  protocol::Gate gate_;
  bool cancelled_ = false;
  bool complete_ = true;
};

}  // namespace

ExitStatus end_run(const options::RunSettings& settings, Launcher& launcher, Fleet& fleet,
                   std::shared_ptr<const RunRecord> report, ExitStatus status) {
  return Ending(settings, launcher, fleet, std::move(report), status).run();
}

}  // namespace rdma_probe::coordinator
