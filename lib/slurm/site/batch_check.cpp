#include "site/batch_check.hpp"

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "protocol/batch.hpp"
#include "protocol/handshake.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"
#include "site/check_step.hpp"
#include "site/job_size.hpp"
#include "site/requeue.hpp"
#include "site/slurm_job.hpp"

namespace rdma_probe::site {
namespace {

using protocol::GateEvent;
using protocol::OnFail;

// A check that the user asked for has the job's own time limit.
constexpr Duration longest_asked_check = 365 * 24h;
constexpr Duration longest_unasked_check = 5min;

void tell_plugin(const std::string& line) { write_all(protocol::plugin_socket, line + "\n", Deadline(60s)); }

void give_script(const std::string& name, const std::string& value) {
  tell_plugin(fmt::format("set {}={}", name, value));
}

// Only a fault can stop a job that did not ask for the check.
int status_after(const BatchCheck& check, GateEvent event) {
  protocol::Gate gate(check.settings.gate);
  gate.take(event);
  return check.unasked && event != GateEvent::faulty ? 0 : gate.stop_status();
}

// Slurm ends a job's steps before it signals the script, so at first a cancellation looks like lost agents.
bool job_is_ending() try {
  const std::string state = own_job().text("JobState");
  return state != "RUNNING" && state != "SUSPENDED" && state != "RESIZING";
} catch (const Error&) {
  return false;
}

// The check runs before the script, so a NIC that the script would leave out can stop the job.
void tell_how_nics_were_chosen(const RunRecord& run) {
  const auto is_of_a_nic = [](const Finding& finding) { return finding.device.has_value(); };
  if (!run.settings.devices.empty() || !run.settings.netdevs.empty() || std::ranges::none_of(run.findings, is_of_a_nic))
    return;
  const auto is_tcp = [](const Trial& trial) { return trial.measurement.transport == Transport::tcp; };
  const std::string name = std::ranges::any_of(run.trials, is_tcp) ? "NCCL_SOCKET_IFNAME" : "NCCL_IB_HCA";
  std::string used = "no " + name;
  for (const Inventory& node : run.nodes) {
    const auto setting = std::ranges::find(node.nccl_settings, name, &NcclSetting::name);
    if (setting != node.nccl_settings.end()) used = fmt::format("{}={} from {}", name, setting->value, setting->source);
  }
  tell(
      fmt::format("the check chose its NICs with {}, and cannot see what the script exports; if the job uses others, "
                  "export {} before sbatch, or list them in --rdma-dev",
                  used, name));
}

class BatchJob {
 public:
  explicit BatchJob(const BatchCheck& check)
      : check_(check), settings_(check.settings), components_(own_components()), nodes_(components_.front().nodes) {}

  void run() {
    tell_plugin(fmt::format("stop {}", status_after(check_, GateEvent::untested)));
    count_spares();
    probe_components();
    if (event_ != GateEvent::healthy && job_is_ending()) {
      tell_plugin(fmt::format("stop {}", static_cast<int>(ExitStatus::untested)));
      return tell("the job was ended during its check, and the script is not started");
    }
    if (event_ == GateEvent::faulty) tell_how_nics_were_chosen(*report());
    if (event_ == GateEvent::faulty && (settings_.gate.on_fail == OnFail::requeue || check_.spares_left_out) &&
        requeue(expand_hostlist(report::exclude_list(*report()))))
      return;
    if (status_after(check_, event_) != 0) return stop_script();
    if (spares_ > 0 && !leave_spares()) return;
    tell_plugin("stop 0");
    give_script(protocol::good_nodes_variable, fold_hostlist(nodes_that_are(NicStatus::good, checked_nodes_)));
    give_script(protocol::bad_nodes_variable, fold_hostlist(nodes_that_are(NicStatus::bad, checked_nodes_)));
    if (event_ != GateEvent::healthy)
      tell(fmt::format("warning: starting the script although the fabric is {}", report::verdict_in_brief(report())));
  }

 private:
  const RunRecord* report() const { return result_.report ? &*result_.report : nullptr; }
  std::size_t wanted() const { return nodes_.size() - spares_; }

  void count_spares() {
    if (settings_.spares == 0 || check_.spares_left_out) return;
    if (components_.size() > 1) throw UsageError("a heterogeneous job cannot have spares");
    std::optional<std::size_t> needed;
    try {
      needed = script_node_count_after_requeue();
    } catch (const Error& error) {
      tell_plugin(fmt::format("stop {}", static_cast<int>(ExitStatus::untested)));
      throw Error("cannot tell how many spares the requeued job has left: {}", error.what());
    }
    // Slurm 22.05 leaves the count of tasks as sbatch had it.
    for (const auto& [name, value] : needed ? variables_for(nodes_, nodes_) : Variables()) give_script(name, value);
    spares_ = needed ? nodes_.size() - std::min(*needed, nodes_.size()) : settings_.spares;
    if (spares_ >= nodes_.size())
      throw UsageError("--rdma-spares={} leaves none of the job's {}", spares_, report::counted(nodes_.size(), "node"));
  }

  // The result that is kept is the one that stops the script, or else the first that is not healthy.
  void probe_components() {
    for (const JobComponent& component : components_) {
      ProbeRequest request{check_.probe_arguments, check_.unasked ? longest_unasked_check : longest_asked_check, false,
                           [] { tell_plugin(""); }};
      give_whole_component(component, request);
      ProbeResult result = run_probe(request);
      if (result.report) {
        for (const Inventory& node : result.report->nodes) {
          if (standing_of(node.name) != NicStatus::bad)
            standings_[node.name] = node.standing.value_or(NicStatus::unknown);
        }
      }
      checked_nodes_.insert(checked_nodes_.end(), component.nodes.begin(), component.nodes.end());
      const GateEvent event = event_of(result, component.nodes, spares_);
      const bool stops = status_after(check_, event) != 0;
      if (stops || event_ == GateEvent::healthy) {
        result_ = std::move(result);
        event_ = event;
      }
      if (stops) return;
    }
  }

  NicStatus standing_of(const std::string& node) const {
    const auto standing = standings_.find(node);
    return standing == standings_.end() ? NicStatus::unknown : standing->second;
  }

  Nodes nodes_that_are(NicStatus status, Nodes nodes) const {
    std::erase_if(nodes, [&](const std::string& node) { return standing_of(node) != status; });
    return nodes;
  }

  // For a script that runs on all of `nodes` but so many spares.
  GateEvent event_of(const ProbeResult& result, const Nodes& nodes, std::size_t spares) const {
    if (result.status == static_cast<int>(ExitStatus::usage)) return GateEvent::bad_usage;
    if (!result.report) return GateEvent::untested;
    if (result.report->interrupted) return GateEvent::cancelled;
    if (nodes_that_are(NicStatus::good, nodes).size() + spares >= nodes.size()) return GateEvent::healthy;
    // Where the spares make up for every fault, what is left is a node that could not be tested.
    const bool avoidable =
        !report::exclude_list(*result.report).empty() && nodes_that_are(NicStatus::bad, nodes).size() <= spares;
    return result.report->verdict == Verdict::faulty && !avoidable ? GateEvent::faulty : GateEvent::untested;
  }

  void stop_script() const {
    const int status = status_after(check_, event_);
    tell_plugin(fmt::format("stop {}", status));
    tell(event_ == GateEvent::cancelled ? "the check was cancelled" : report::verdict_in_brief(report()));
    if (spares_ > 0 && nodes_that_are(NicStatus::good, nodes_).size() < wanted()) {
      tell(fmt::format("only {} of the {} that the script needs are good",
                       nodes_that_are(NicStatus::good, nodes_).size(), report::counted(wanted(), "node")));
    }
    tell(fmt::format("the script is not started (status {}){}", status,
                     event_ == GateEvent::faulty ? "; --rdma-on-fail=warn would start it" : ""));
  }

  // The job comes back without the spares that it has used up, or with only the nodes in `kept`.
  bool requeue(const Nodes& avoided, const std::optional<Nodes>& kept = std::nullopt) const {
    if (report() == nullptr) return false;
    RequeueRequest request{avoided, settings_.max_requeues, check_.least_nodes};
    if (spares_ > 0 && (kept || !avoided.empty())) {
      request.spares = {kept.value_or(nodes_except(nodes_, avoided)), wanted()};
    }
    // Whatever becomes of this process now, the script must not start in a job that Slurm is ending.
    tell_plugin(fmt::format("stop {}", static_cast<int>(ExitStatus::fault)));
    return requeue_own_job(*report(), request);
  }

  // The best nodes for a script that runs on this one, which Slurm will not take from the job.
  Nodes choose_beside(const std::string& batch_host) const {
    Nodes chosen{batch_host};
    for (const NicStatus status : {NicStatus::good, NicStatus::unknown, NicStatus::bad}) {
      for (const std::string& node : nodes_that_are(status, nodes_except(nodes_, {batch_host}))) chosen.push_back(node);
    }
    chosen.resize(wanted());
    return nodes_except(nodes_, nodes_except(nodes_, chosen));
  }

  // False if the script is not to start in this attempt.
  bool leave_spares() {
    const std::string batch_host = environment_value("SLURMD_NODENAME").value_or(nodes_.front());
    const Nodes chosen = choose_beside(batch_host);
    const GateEvent on_chosen = event_of(result_, chosen, 0);
    Nodes avoided = nodes_that_are(NicStatus::bad, nodes_);
    if (on_chosen != event_ && (on_chosen == GateEvent::faulty || status_after(check_, on_chosen) != 0)) {
      tell(fmt::format("the script would run on {}, which is not known to be good and which the job cannot give back",
                       batch_host));
      if (standing_of(batch_host) != NicStatus::bad) avoided.push_back(batch_host);
      if (requeue(avoided)) return false;
    }
    event_ = on_chosen;
    if (status_after(check_, event_) != 0) {
      stop_script();
      return false;
    }
    try {
      shrink_own_job(chosen);
    } catch (const Error& error) {
      tell(fmt::format("the job cannot give its spares back: {}", error.what()));
      tell_plugin(fmt::format("stop {}", static_cast<int>(ExitStatus::untested)));
      if (!requeue(nodes_except(avoided, chosen), chosen)) tell("the script is not started, since it would use them");
      return false;
    }
    for (const auto& [name, value] : variables_for(nodes_, chosen)) give_script(name, value);
    give_script(protocol::spare_nodes_variable, fold_hostlist(nodes_except(nodes_, chosen)));
    tell(fmt::format("the script starts on {}", fold_hostlist(chosen)));
    return true;
  }

  const BatchCheck& check_;
  const options::RunSettings& settings_;
  std::vector<JobComponent> components_;
  Nodes nodes_;  // of the first component, which is the only one if there are spares
  Nodes checked_nodes_;
  std::size_t spares_ = 0;
  std::map<std::string, NicStatus> standings_;
  ProbeResult result_;
  GateEvent event_ = GateEvent::healthy;
};

}  // namespace

void review_submission(const BatchCheck& check, const SbatchOptions& given, bool has_components) {
  tell_plugin(fmt::format("stop {}", status_after(check, GateEvent::untested)));
  if (check.settings.spares == 0) return;
  if (has_components) throw UsageError("a heterogeneous job cannot have spares");
  if (check.spares_left_out) return;
  if (const auto nodes = review_spares(check.settings.spares, given)) tell_plugin("nodes " + *nodes);
}

void check_batch_job(const BatchCheck& check) { BatchJob(check).run(); }

}  // namespace rdma_probe::site
