#include "site/patrol.hpp"

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/output.hpp"
#include "report/wording.hpp"
#include "site/drains.hpp"
#include "site/probe_process.hpp"
#include "site/slurm_nodes.hpp"

namespace rdma_probe::site {
namespace {

constexpr Duration longest_patrol_run = 15min;
constexpr int clean_results_to_resume = 3;
constexpr std::size_t drains_to_stay_out = 3;
// With two good peers for each suspect, a NIC that it lacks or has down shows against theirs.
constexpr std::size_t peers_per_suspect = 2;
constexpr std::size_t preferred_peer_count = 4;

void print_progress(std::string_view message) {
  fmt::print("rdma-probe: {}\n", printable(message));
  std::fflush(stdout);
}

// Nodes that can be compared with each other.
struct Group {
  Nodes idle;
  Nodes drained;  // by an earlier pass, and free to come back
};

class Patrol {
 public:
  explicit Patrol(const PatrolSettings& settings) : settings_(settings), is_root_(geteuid() == 0) {
    if (settings.acts && !is_root_) throw UsageError("--drain needs root; without it the patrol says what it would do");
    if (is_root_) record_.emplace(settings.state_dir);
  }

  ExitStatus run() {
    std::map<std::pair<std::string, std::string>, Group> groups;
    for (const auto& [name, node] : current_nodes()) {
      Group& group = groups[{node.partition, node.hardware}];
      if (node.state == "idle") group.idle.push_back(name);
      if (node.state == "drained" && may_resume(node.reason)) group.drained.push_back(name);
      if (is_patrols_drain(node.reason) && !may_resume(node.reason))
        print_progress(fmt::format("{} stays out until you resume it: {}", name, node.reason));
    }
    for (const auto& [kind, group] : groups) retest_drained(group.drained, scan(group.idle, kind.first));
    drain_bad_nodes();
    if (scans_ == 0) print_progress("no two like nodes are idle, so nothing was scanned");
    if (found_fault_) return ExitStatus::fault;
    return scans_ == 0 || incomplete_ ? ExitStatus::untested : ExitStatus::healthy;
  }

 private:
  SlurmNodes current_nodes() const { return list_slurm_nodes(settings_.partitions); }

  // Root's step needs no allocation, so it holds up no job and runs on drained nodes too.
  std::optional<RunRecord> probe(const Nodes& nodes, const std::string& partition, bool quiet) {
    ProbeRequest request{settings_.probe_arguments, longest_patrol_run, quiet};
    request.arguments.insert(request.arguments.end(), {"--mode=scan", "--nodelist=" + fold_hostlist(nodes)});
    const std::vector<std::string> for_srun =
        is_root_ ? std::vector<std::string>{"--no-allocate", "--quiet"}
                 : std::vector<std::string>{"--immediate=5", "--exclusive", "--time=15", "--partition=" + partition};
    for (const std::string& word : for_srun) request.arguments.push_back("--srun-option=" + word);
    ProbeResult result = run_probe(request);
    if (result.report && !result.report->interrupted) return std::move(result.report);
    incomplete_ = true;
    return std::nullopt;
  }

  // Gives the good nodes.
  Nodes scan(const Nodes& idle, const std::string& partition) {
    const std::optional<RunRecord> report = idle.size() > 1 ? probe(idle, partition, false) : std::nullopt;
    if (!report) return {};
    save(*report);
    found_fault_ |= report->verdict == Verdict::faulty;
    incomplete_ |= report->verdict == Verdict::untested;
    for (const Finding& finding : report->findings) {
      if (warrants_drain(finding)) {
        faults_.try_emplace(finding.node.value_or(""), finding);
      } else {
        print_progress(fmt::format("no node is drained for this: {}", report::finding_label(finding)));
      }
    }
    return good_ones(idle, *report);
  }

  // Each further group of nodes has a number in its files' names.
  void save(const RunRecord& report) {
    std::vector<Path> paths = settings_.outputs;
    if (++scans_ > 1) {
      for (Path& path : paths)
        path.replace_filename(fmt::format("{}-{}{}", path.stem().string(), scans_, path.extension().string()));
    }
    incomplete_ |= !report::write_outputs(report, paths);
  }

  static Nodes good_ones(Nodes nodes, const RunRecord& report) {
    const Nodes good = report.nodes_standing(NicStatus::good);
    std::erase_if(nodes, [&](const std::string& node) { return std::count(good.begin(), good.end(), node) == 0; });
    return nodes;
  }

  // Those that are clean every time, against peers that are still idle.
  Nodes clean_ones(Nodes suspects, const Nodes& good) {
    for (int turn = 0; turn < clean_results_to_resume && !suspects.empty(); ++turn) {
      const SlurmNodes now = current_nodes();
      Nodes nodes = good;
      std::erase_if(nodes,
                    [&](const std::string& node) { return !now.contains(node) || now.at(node).state != "idle"; });
      if (nodes.size() < peers_per_suspect * suspects.size()) return {};
      nodes.resize(std::min(nodes.size(), std::max(preferred_peer_count, peers_per_suspect * suspects.size())));
      nodes.insert(nodes.end(), suspects.begin(), suspects.end());
      const std::optional<RunRecord> report = probe(nodes, "", true);
      if (!report) return {};
      suspects = good_ones(suspects, *report);
    }
    return suspects;
  }

  void retest_drained(const Nodes& drained, const Nodes& good) {
    const std::size_t at_once = is_root_ ? good.size() / peers_per_suspect : 0;
    if (drained.empty()) return;
    if (at_once == 0) {
      return print_progress(fmt::format("{} stays drained: a retest needs root, and two good idle nodes like it",
                                        fold_hostlist(drained)));
    }
    for (std::size_t first = 0; first < drained.size(); first += at_once) {
      const Nodes batch(drained.begin() + first, drained.begin() + std::min(first + at_once, drained.size()));
      const Nodes clean = clean_ones(batch, good);
      const SlurmNodes now = current_nodes();
      for (const std::string& node : batch) {
        if (!now.contains(node) || !may_resume(now.at(node).reason)) continue;
        if (std::count(clean.begin(), clean.end(), node) == 0) {
          print_progress(
              fmt::format("{} stays drained: it has not had {} clean results", node, clean_results_to_resume));
          continue;
        }
        if (settings_.acts) undrain_node(node);
        print_progress(fmt::format("{} {} after {} clean results", settings_.acts ? "resumed" : "would resume", node,
                                   clean_results_to_resume));
      }
    }
  }

  void drain_bad_nodes() {
    if (faults_.empty()) return;
    const SlurmNodes now = current_nodes();
    // Someone else has taken it out meanwhile, and has given it a reason.
    std::erase_if(
        faults_, [&](const auto& fault) { return !now.contains(fault.first) || now.at(fault.first).reason != "none"; });
    const std::size_t out =
        std::count_if(now.begin(), now.end(), [](const auto& node) { return is_patrols_drain(node.second.reason); });
    const std::size_t cap = settings_.cap.of(now.size());
    if (!faults_.empty() && out + faults_.size() > cap) {
      Nodes bad;
      for (const auto& fault : faults_) bad.push_back(fault.first);
      return print_progress(
          fmt::format("no node is drained: with {} the patrol would have {} out, and --max-drain allows {}; look for a "
                      "common cause",
                      fold_hostlist(bad), report::counted(out + faults_.size(), "node"), cap));
    }
    for (const auto& [node, finding] : faults_) {
      const bool stays_out = record_ && record_->drains_this_week(node) + 1 >= drains_to_stay_out;
      const std::string reason = drain_reason(finding, settings_.reason_prefix, stays_out);
      if (settings_.acts) drain_node(node, reason);
      print_progress(fmt::format("{} {}: {}", settings_.acts ? "drained" : "would drain", node, reason));
      if (settings_.acts && record_) record_->add_drain(node);
    }
    if (!settings_.acts && !faults_.empty()) print_progress("nothing was changed; --drain would do this");
  }

  const PatrolSettings& settings_;
  bool is_root_;
  std::optional<DrainRecord> record_;
  std::map<std::string, Finding> faults_;  // by node
  std::size_t scans_ = 0;
  bool found_fault_ = false;
  bool incomplete_ = false;
};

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

ExitStatus patrol(const PatrolSettings& settings) { return Patrol(settings).run(); }

}  // namespace rdma_probe::site
