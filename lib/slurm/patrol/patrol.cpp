#include "patrol/patrol.hpp"

#include <algorithm>
#include <ctime>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "patrol/allocation.hpp"
#include "patrol/drains.hpp"
#include "patrol/fence.hpp"
#include "patrol/peers.hpp"
#include "patrol/requests.hpp"
#include "patrol/waiting.hpp"
#include "patrol/waiting_jobs.hpp"
#include "protocol/batch.hpp"
#include "report/output.hpp"
#include "report/wording.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr std::chrono::minutes longest_job = 10min;
constexpr std::chrono::minutes shortest_job = 2min;
// A site's epilog may take that long to give back the nodes of the job that asked.
constexpr std::chrono::seconds longest_wait_for_epilogs = 60s;
constexpr int clean_results_to_resume = 3;
constexpr std::size_t drains_to_stay_out = 3;
// Of two nodes, a fault cannot be put down to either.
constexpr std::size_t nodes_to_name_a_fault = 3;
constexpr std::size_t preferred_peer_count = 4;

void print_progress(std::string_view message) {
  fmt::print("rdma-probe: {}\n", printable(message));
  std::fflush(stdout);
}

bool has(const Nodes& nodes, const std::string& node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

// The nodes of one kind that are to be tested.
struct Group {
  Nodes free;
  Nodes drained;
};

// What the patrol could have now.
struct FreeNodes {
  SlurmNodes all;
  Nodes of_kind;
  std::map<std::string, Duration> time_until_planned;
};

class Patrol {
 public:
  explicit Patrol(const PatrolSettings& settings)
      : settings_(settings),
        owner_(settings.user ? slurm::JobOwner::named(*settings.user) : slurm::JobOwner::ourselves()) {
    const bool is_root = geteuid() == 0;
    if (settings.acts && !is_root) throw UsageError("--drain needs root; without it the patrol says what it would do");
    if (settings.user && !is_root) throw UsageError("--user needs root; leave it out to run the jobs as yourself");
    if (settings.only_requested && !is_root) throw UsageError("--requested needs root; name nodes with -w instead");
    if (is_root) record_.emplace(settings.state_dir, settings.longest_wait);
    job_name_ = record_ ? record_->patrol_name() : std::string(job::patrol_job_prefix) + random_hex(4);
  }

  ExitStatus run() {
    if (const Nodes left = record_ ? close_left_fence(*record_) : Nodes(); !left.empty())
      print_progress(fmt::format("{} is drained again: an earlier patrol ended in its retest", fold_hostlist(left)));
    if (record_ && settings_.only_requested) {
      serve_requests(*record_);
    } else {
      make_pass();
    }
    if (!settings_.acts && !chosen_.empty()) print_progress("nothing was changed; --drain would do this");
    if (needs_mending_) return ExitStatus::usage;
    if (found_fault_) return ExitStatus::fault;
    return !has_verdict_ || incomplete_ ? ExitStatus::untested : ExitStatus::healthy;
  }

 private:
  NodeStates& states() { return record_ ? record_->nodes : unrecorded_states_; }
  bool is_by_name() const { return !settings_.nodes.empty(); }
  bool is_subject(const std::string& node) const { return !is_by_name() || has(settings_.nodes, node); }

  void pass_over(const Nodes& nodes, std::string_view why) {
    print_progress(fmt::format("{} is not tested: {}", fold_hostlist(nodes), why));
    incomplete_ = true;
  }

  // What stops one kind of node must not keep bad nodes of the next in service.
  void attempt(const std::function<void()>& work) try { work(); } catch (const UsageError& error) {
    std::fprintf(stderr, "rdma-probe: %s\n", printable(error.what()).c_str());
    needs_mending_ = incomplete_ = true;
  }

  void make_pass() {
    for (const auto& entry : groups()) {
      attempt([&] { scan(entry.first, entry.second.free); });
      attempt([&] { retest(entry.first, entry.second.drained); });
    }
    if (!has_verdict_ && !incomplete_) print_progress("no two similar nodes are idle, so nothing was scanned");
    if (record_ && !is_by_name() && !needs_mending_) record_->whole_pass_at_s = std::time(nullptr);
    publish();
  }

  void serve_requests(DrainRecord& record) {
    const SlurmNodes nodes = list_slurm_nodes(settings_.partitions);
    Requests requests(record, nodes);
    for (const std::string& remark : requests.take_remarks()) print_progress(remark);
    std::set<NodeKind> kinds;
    for (const std::string& node : requests.nodes()) kinds.insert(nodes.at(node).kind);
    for (const NodeKind& kind : kinds) attempt([&] { confirm(kind, requests, record); });
    if (reports_ > 0) publish();
  }

  // Saves the nodes' states, and writes them as metrics beside those of this pass's scans.
  void publish() {
    const SlurmNodes nodes = list_slurm_nodes();
    std::erase_if(states(), [&](const auto& node) { return !nodes.contains(node.first); });
    add_node_metrics(states(), nodes, metrics_);
    std::vector<Path> paths = settings_.outputs;
    std::erase_if(paths, std::not_fn(report::is_metrics_path));
    if (record_ && record_->whole_pass_at_s > 0) {
      metrics_.gauge("patrol_last_pass_timestamp_seconds", "When the patrol last went over all its nodes.")[""] =
          static_cast<double>(record_->whole_pass_at_s);
    }
    if (record_) {
      attempt([&] { record_->save(); });
      paths.push_back(settings_.state_dir / "fabric.prom");
    }
    needs_mending_ |= !report::write_metrics(metrics_.text(), last_run_, paths);
  }

  std::map<NodeKind, Group> groups() {
    const SlurmNodes nodes = list_slurm_nodes(settings_.partitions);
    for (const std::string& name : settings_.nodes) {
      if (nodes.contains(name)) continue;
      throw UsageError("Slurm has no node '{}'{}; sinfo lists the nodes", name,
                       settings_.partitions ? " in " + *settings_.partitions : "");
    }
    std::map<NodeKind, Group> by_kind;
    for (const auto& [name, node] : nodes) {
      if (!is_subject(name)) continue;
      const std::string reason = node.reason.value_or("");
      if (!node.kind.partition.is_up) {
        if (is_by_name()) pass_over({name}, "none of its partitions is up");
      } else if (node.is_free()) {
        by_kind[node.kind].free.push_back(name);
      } else if (node.is_drained() && (is_by_name() || may_resume(reason))) {
        by_kind[node.kind].drained.push_back(name);
      } else if (is_by_name()) {
        pass_over({name}, "its state is " + join({node.state.begin(), node.state.end()}, "+"));
      } else if (is_patrols_drain(reason) && !may_resume(reason)) {
        print_progress(fmt::format("{} stays out until you resume it: {}", name, reason));
      }
    }
    return by_kind;
  }

  FreeNodes free_nodes(const NodeKind& kind) const {
    // A suspect is tested before the jobs that wait for it, which it would only spoil.
    const bool goes_first = settings_.only_requested;
    FreeNodes found{list_slurm_nodes(settings_.partitions)};
    if (!goes_first) found.time_until_planned = time_until_planned_jobs();
    for (const auto& [name, node] : found.all) {
      const auto planned = found.time_until_planned.find(name);
      const bool has_time = planned == found.time_until_planned.end() || planned->second >= shortest_job;
      const bool is_free = node.is_free() || (goes_first && node.is_nearly_free());
      if (node.kind == kind && is_free && has_time && !not_good_.contains(name)) found.of_kind.push_back(name);
    }
    return found;
  }

  // For the required nodes, and as many of the optional ones as Slurm can give.
  AllocationRequest request_for(const NodeKind& kind, const FreeNodes& free, const Nodes& required,
                                const Nodes& optional, std::size_t least_nodes) const {
    AllocationRequest request{job_name_, owner_, kind, required, {}};
    std::set<std::string> wanted(optional.begin(), optional.end());
    wanted.insert(required.begin(), required.end());
    request.least_nodes = std::max(least_nodes, kind.partition.least_job_nodes);
    request.most_nodes = std::min(wanted.size(), kind.partition.most_job_nodes);
    if (request.most_nodes < request.least_nodes) {
      throw NodesTaken("it takes {} similar nodes, and a job in the partition {} can have {} now", request.least_nodes,
                       kind.partition.name, request.most_nodes);
    }
    for (const auto& node : free.all) {
      if (!wanted.contains(node.first)) request.excluded.push_back(node.first);
    }
    request.time_limit = longest_job;
    for (const auto& [node, time] : free.time_until_planned) {
      if (wanted.contains(node))
        request.time_limit =
            std::clamp(std::chrono::floor<std::chrono::minutes>(time), shortest_job, request.time_limit);
    }
    request.time_limit = std::min(request.time_limit, kind.partition.longest_job);
    return request;
  }

  static Nodes peers_for(const Nodes& subjects, const NodeKind& kind, Nodes candidates, std::size_t least_count) {
    std::erase_if(candidates, [&](const std::string& node) { return has(subjects, node); });
    return nearest_peers(std::move(candidates), subjects,
                         std::max({least_count, preferred_peer_count, kind.partition.least_job_nodes}));
  }

  // A partition's MaxNodes, or switches that are not joined, can make this take several jobs.
  void scan(const NodeKind& kind, Nodes left) try {
    while (!left.empty()) {
      give_way_to_waiting_jobs(settings_.partitions);
      const FreeNodes free = free_nodes(kind);
      const auto taken =
          std::stable_partition(left.begin(), left.end(), [&](const auto& node) { return has(free.of_kind, node); });
      if (is_by_name() && taken != left.end()) pass_over({taken, left.end()}, "a job has it, or soon will");
      left.erase(taken, left.end());
      if (left.empty() || (free.of_kind.size() == 1 && !is_by_name())) return;
      const bool needs_peers = left.size() < std::max(nodes_to_name_a_fault, kind.partition.least_job_nodes);
      const Allocation job(needs_peers ? request_for(kind, free, left, peers_for(left, kind, free.of_kind, 0), 2)
                                       : request_for(kind, free, {}, left, 2));
      scan_and_drain(job);
      if (std::erase_if(left, [&](const std::string& node) { return has(job.nodes(), node); }) == 0) return;
    }
  } catch (const NodesTaken& error) {
    pass_over(left, error.what());
  }

  // The job still has the nodes, so no other can start on a bad one in between.
  void scan_and_drain(const Allocation& job) {
    const RunRecord report = job.scan(settings_.probe_arguments, settings_.runs_nccl, false);
    keep(report, good_nodes_of(report));
    take_verdict(report);
    drain(faults_in(report));
  }

  // One scan of the requested nodes of a kind. A request that it cannot serve waits until a job ends on its node.
  void confirm(const NodeKind& kind, Requests& requests, const DrainRecord& record) {
    const FreeNodes free = free_nodes(kind);
    Nodes suspects = requests.nodes();
    std::erase_if(suspects, [&](const std::string& node) { return !has(free.of_kind, node); });
    const std::size_t node_limit = std::min(free.of_kind.size(), kind.partition.most_job_nodes);
    if (suspects.empty() || node_limit < nodes_to_name_a_fault)
      return print_progress("a request waits until its node and two like it are free");
    if (node_limit < free.of_kind.size()) suspects.resize(std::min(suspects.size(), node_limit - peers_per_suspect));
    try {
      AllocationRequest request =
          request_for(kind, free, suspects, peers_for(suspects, kind, free.of_kind, suspects.size()),
                      std::min(node_limit, suspects.size() + peers_per_suspect));
      request.longest_wait = longest_wait_for_epilogs;
      requests.charge_for(suspects);
      for (const std::string& remark : requests.take_remarks()) print_progress(remark);
      attempt([&] { record.save(); });
      scan_and_drain(Allocation(std::move(request)));
      requests.close(suspects, settings_.acts ? chosen_ : Nodes());
    } catch (const NodesTaken& error) {
      pass_over(suspects, error.what());
    }
  }

  // The others are no peers for the rest of the pass.
  Nodes good_nodes_of(const RunRecord& report) {
    for (const Inventory& node : report.nodes) {
      if (node.standing != NicStatus::good) not_good_.insert(node.name);
    }
    return report.nodes_standing(NicStatus::good);
  }

  // Each further report has a number in its files' names. The metrics of all go into one file.
  void keep(const RunRecord& report, const Nodes& clean) {
    note_test(report, clean, states());
    metrics_.add_run(report);
    last_run_ = {.finished_at = report.finished_at, .job_id = report.job_id};
    std::vector<Path> paths = settings_.outputs;
    std::erase_if(paths, report::is_metrics_path);
    if (++reports_ > 1) {
      for (Path& path : paths)
        path.replace_filename(fmt::format("{}-{}{}", path.stem().string(), reports_, path.extension().string()));
    }
    incomplete_ |= !report::write_outputs(report, paths);
  }

  void take_verdict(const RunRecord& report) {
    has_verdict_ = true;
    incomplete_ |= report.verdict == Verdict::untested;
    found_fault_ |= report.verdict == Verdict::faulty;
  }

  // By node, the first finding that drains it.
  std::map<std::string, Finding> faults_in(const RunRecord& report) const {
    std::set<std::string> strangers;
    for (const Finding& finding : report.findings) {
      if (warrants_drain(finding) && may_be_on_another_fabric(finding, report))
        strangers.insert(finding.node.value_or(""));
    }
    std::map<std::string, Finding> faults;
    for (const Finding& finding : report.findings) {
      const std::string node = finding.node.value_or("");
      const bool is_stranger = strangers.contains(node);
      if (warrants_drain(finding) && is_subject(node) && !is_stranger) {
        faults.try_emplace(node, finding);
      } else {
        print_progress(fmt::format("no node is drained for this: {}{}", report::finding_label(finding),
                                   is_stranger ? "; the other nodes may be on another fabric" : ""));
      }
    }
    return faults;
  }

  void drain(std::map<std::string, Finding> faults) {
    if (faults.empty()) return;
    const SlurmNodes now = list_slurm_nodes(settings_.partitions);
    // Someone else has taken it out meanwhile, and has given it a reason.
    std::erase_if(faults, [&](const auto& fault) { return !now.contains(fault.first) || now.at(fault.first).reason; });
    Nodes bad;
    for (const auto& fault : faults) bad.push_back(fault.first);
    const std::size_t out = std::count_if(now.begin(), now.end(), [&](const auto& node) {
      return is_patrols_drain(node.second.reason.value_or("")) || has(chosen_, node.first) || has(bad, node.first);
    });
    const std::size_t cap = settings_.cap.of(now.size());
    if (!bad.empty() && out > cap) {
      for (const std::string& node : bad) states()[node].drain_refused = settings_.acts;
      return print_progress(
          fmt::format("no node is drained: with {} the patrol would have {} out, and --max-drain allows {}; look for a "
                      "common cause",
                      fold_hostlist(bad), report::counted(out, "node"), cap));
    }
    for (const auto& [node, finding] : faults) {
      const bool stays_out = record_ && record_->drains_this_week(node) + 1 >= drains_to_stay_out;
      const std::string reason = drain_reason(finding, settings_.reason_prefix, stays_out);
      if (settings_.acts) drain_node(node, reason);
      print_progress(fmt::format("{} {}: {}", settings_.acts ? "drained" : "would drain", node, reason));
      states()[node].drain_refused = false;
      chosen_.push_back(node);
    }
    // Last, so that a full disk keeps no bad node in service.
    if (settings_.acts && record_) record_->add_drains(bad);
  }

  // Gives those of the fenced nodes that are good in one more scan.
  Nodes clean_ones(const NodeKind& kind, const Nodes& suspects, bool is_first) {
    give_way_to_waiting_jobs(settings_.partitions);
    const FreeNodes free = free_nodes(kind);
    const std::size_t peer_count = peers_per_suspect * suspects.size();
    AllocationRequest request = request_for(kind, free, suspects, peers_for(suspects, kind, free.of_kind, peer_count),
                                            suspects.size() + peer_count);
    request.reservation = job_name_;
    // A scan alone would clear a node whose fault only collectives show.
    const bool with_nccl = settings_.runs_nccl || std::ranges::any_of(suspects, [this](const std::string& node) {
                             return was_found_by_nccl(record_->fenced_reason(node).value_or(""));
                           });
    const RunRecord report = Allocation(std::move(request)).scan(settings_.probe_arguments, with_nccl, !is_by_name());
    Nodes good = good_nodes_of(report);
    Nodes proved = proved_by_peers(suspects, good, report);
    std::erase_if(good, [&](const std::string& node) { return has(suspects, node) && !has(proved, node); });
    keep(report, good);
    if (is_by_name() && (is_first || report.verdict != Verdict::healthy)) take_verdict(report);
    return proved;
  }

  void retest_together(const NodeKind& kind, const Nodes& batch, DrainRecord& record) {
    Fence fence(record, owner_, batch);
    Nodes clean = fence.open();
    try {
      for (int turn = 0; turn < clean_results_to_resume && !clean.empty(); ++turn)
        clean = clean_ones(kind, clean, turn == 0);
    } catch (const NodesTaken& error) {
      print_progress(fmt::format("the retest of {} is put off: {}", fold_hostlist(clean), error.what()));
      clean.clear();
    }
    Nodes mended = clean;
    std::erase_if(mended,
                  [&](const std::string& node) { return !is_patrols_drain(record.fenced_reason(node).value_or("")); });
    fence.close(settings_.acts ? mended : Nodes());
    const SlurmNodes now = list_slurm_nodes(settings_.partitions);
    const std::string results = report::counted(clean_results_to_resume, "clean result");
    for (const std::string& node : batch) {
      if (!has(clean, node)) {
        print_progress(fmt::format("{} stays drained: it has not had {}", node, results));
        incomplete_ |= is_by_name();
      } else if (!has(mended, node) || (settings_.acts && now.contains(node) && now.at(node).reason)) {
        print_progress(
            fmt::format("{0} had {1}, and stays drained because that drain is not the patrol's; `scontrol "
                        "update NodeName={0} State=RESUME` ends it",
                        node, results));
      } else {
        print_progress(fmt::format("{} {} after {}", settings_.acts ? "resumed" : "would resume", node, results));
      }
    }
  }

  void retest(const NodeKind& kind, Nodes left) {
    while (!left.empty()) {
      const std::size_t at_once = std::min({left.size(), free_nodes(kind).of_kind.size() / peers_per_suspect,
                                            kind.partition.most_job_nodes / (1 + peers_per_suspect)});
      if (!record_ || at_once == 0) {
        incomplete_ |= is_by_name();
        return print_progress(
            fmt::format("{} stays drained: a retest needs root, and two good idle nodes like it", fold_hostlist(left)));
      }
      const auto end = left.begin() + static_cast<std::ptrdiff_t>(at_once);
      retest_together(kind, {left.begin(), end}, *record_);
      left.erase(left.begin(), end);
    }
  }

  const PatrolSettings& settings_;
  slurm::JobOwner owner_;
  std::optional<DrainRecord> record_;  // root's
  std::string job_name_;
  std::set<std::string> not_good_;
  Nodes chosen_;                  // drained in this pass, or would have been
  NodeStates unrecorded_states_;  // of an ordinary user's patrol
  report::Metrics metrics_;
  RunRecord last_run_;  // only what names files
  std::size_t reports_ = 0;
  bool has_verdict_ = false;
  bool found_fault_ = false;
  bool incomplete_ = false;
  bool needs_mending_ = false;  // the site must change something before the patrol can work
};

// A patrol may be started from inside a job, whose variables would shape its own steps.
void forget_enclosing_job() {
  for (const std::string& entry : environment_with({})) {
    if (protocol::sets_job_option(entry)) unsetenv(entry.substr(0, entry.find('=')).c_str());
  }
}

}  // namespace

DrainCap DrainCap::parse(std::string_view text) {
  text = trim(text);
  const bool is_percent = text.ends_with('%');
  const auto amount = parse_number<double>(trim(text.substr(0, text.size() - (is_percent ? 1 : 0))));
  if (!amount || *amount < 0 || *amount > (is_percent ? 100 : 1e9) || (!is_percent && *amount != std::floor(*amount)))
    throw UsageError("--max-drain takes a number of nodes or a percentage, such as 3 or 5%, and not '{}'", text);
  return {*amount, is_percent};
}

std::size_t DrainCap::of(std::size_t node_count) const {
  return static_cast<std::size_t>(is_percent ? std::max(1.0, amount * static_cast<double>(node_count) / 100) : amount);
}

ExitStatus run_patrol(const PatrolSettings& settings) {
  forget_enclosing_job();
  catch_stop_signals();
  return Patrol(settings).run();
}

}  // namespace rdma_probe::patrol
