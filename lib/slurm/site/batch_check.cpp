#include "site/batch_check.hpp"

#include <set>

#include "base/descriptor.hpp"
#include "base/hostlist.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "protocol/batch.hpp"
#include "protocol/handshake.hpp"
#include "report/wording.hpp"
#include "site/job_size.hpp"
#include "site/probe_process.hpp"
#include "site/requeue.hpp"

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

Variables own_variables() {
  Variables variables;
  for (const std::string& entry : environment_with({}))
    variables[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  return variables;
}

class BatchJob {
 public:
  explicit BatchJob(const BatchCheck& check)
      : check_(check),
        settings_(check.settings),
        nodes_(expand_hostlist(environment_value("SLURM_JOB_NODELIST").value_or(""))) {}

  void run() {
    tell_plugin(fmt::format("stop {}", status_after(GateEvent::untested)));
    if (settings_.spares >= nodes_.size())
      throw UsageError("--rdma-spares={} leaves none of the job's {}", settings_.spares,
                       report::counted(nodes_.size(), "node"));
    if (settings_.spares > 0 && environment_value("SLURM_HET_SIZE"))
      throw UsageError("a heterogeneous job cannot have spares");
    mention_earlier_attempt();
    const ProbeResult result =
        run_probe({check_.probe_arguments, check_.unasked ? longest_unasked_check : longest_asked_check, false,
                   [] { tell_plugin(""); }});
    for (const Inventory& node : result.report ? result.report->nodes : std::vector<Inventory>())
      standings_[node.name] = node.standing.value_or(NicStatus::unknown);
    const GateEvent event = event_of(result);
    const int status = status_after(event);
    const std::string verdict = report::verdict_in_brief(result.report ? &*result.report : nullptr);
    if (status == 0) return start_script(event, verdict);
    tell_plugin(fmt::format("stop {}", status));
    tell(event == GateEvent::cancelled ? "the check was cancelled" : verdict);
    if (settings_.spares > 0)
      tell(fmt::format("only {} of the {} that the script needs are good", nodes_that_are(NicStatus::good).size(),
                       report::counted(wanted(), "node")));
    const bool requeues = event == GateEvent::faulty && settings_.gate.on_fail == OnFail::requeue && result.report;
    if (requeues && requeue_own_job(*result.report, settings_.max_requeues)) return;
    tell(fmt::format("the script is not started (status {}){}", status,
                     event == GateEvent::faulty ? "; --rdma-on-fail=warn would start it" : ""));
  }

 private:
  std::size_t wanted() const { return nodes_.size() - settings_.spares; }

  Nodes nodes_that_are(NicStatus status) const {
    Nodes found = nodes_;
    std::erase_if(found, [&](const std::string& node) {
      const auto standing = standings_.find(node);
      return (standing == standings_.end() ? NicStatus::unknown : standing->second) != status;
    });
    return found;
  }

  GateEvent event_of(const ProbeResult& result) const {
    if (result.status == static_cast<int>(ExitStatus::usage)) return GateEvent::bad_usage;
    if (!result.report) return GateEvent::untested;
    if (result.report->interrupted) return GateEvent::cancelled;
    if (nodes_that_are(NicStatus::good).size() >= wanted()) return GateEvent::healthy;
    // Where the spares make up for every fault, what is left is a node that could not be tested.
    const std::size_t bad_count = nodes_that_are(NicStatus::bad).size();
    const bool avoidable = bad_count > 0 && bad_count <= settings_.spares;
    return result.report->verdict == Verdict::faulty && !avoidable ? GateEvent::faulty : GateEvent::untested;
  }

  // Only a fault can stop a job that did not ask for the check.
  int status_after(GateEvent event) const {
    protocol::Gate gate(settings_.gate);
    gate.take(event);
    return check_.unasked && event != GateEvent::faulty ? 0 : gate.stop_status();
  }

  static void mention_earlier_attempt() {
    const auto restarts =
        parse_number<std::uint32_t>(environment_value("SLURM_RESTART_COUNT").value_or("")).value_or(0);
    if (restarts == 0 || access(kept_report_path(restarts - 1).c_str(), F_OK) != 0) return;
    tell(fmt::format("this job was requeued for a fault, whose report is in {}",
                     kept_report_path(restarts - 1).string()));
  }

  void start_script(GateEvent event, const std::string& verdict) const {
    tell_plugin("stop 0");
    give_script(protocol::good_nodes_variable, fold_hostlist(nodes_that_are(NicStatus::good)));
    give_script(protocol::bad_nodes_variable, fold_hostlist(nodes_that_are(NicStatus::bad)));
    if (event != GateEvent::healthy)
      tell(fmt::format("warning: starting the script although the fabric is {}", verdict));
    if (settings_.spares == 0) return;
    // The batch host is normally the first, so it is used if it is good.
    Nodes chosen;
    for (const NicStatus status : {NicStatus::good, NicStatus::unknown, NicStatus::bad}) {
      for (const std::string& node : nodes_that_are(status)) chosen.push_back(node);
    }
    chosen.resize(wanted());
    for (const auto& [name, value] : variables_for(nodes_, chosen, own_variables())) give_script(name, value);
    const Nodes unused = give_back_all_but(nodes_, chosen);
    if (!unused.empty()) give_script(protocol::unused_nodes_variable, fold_hostlist(unused));
    tell(fmt::format("the script starts on {}{}", fold_hostlist(chosen),
                     unused.empty() ? "" : ", and its steps keep off " + fold_hostlist(unused)));
  }

  const BatchCheck& check_;
  const options::RunSettings& settings_;
  Nodes nodes_;
  std::map<std::string, NicStatus> standings_;
};

}  // namespace

void check_batch_job(const BatchCheck& check) { BatchJob(check).run(); }

}  // namespace rdma_probe::site
