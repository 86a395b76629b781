#include "report/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/hostlist.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

struct Occurrences {
  std::size_t count = 0;
  const Trial* first = nullptr;

  void add(const Trial& trial) {
    if (count++ == 0) first = &trial;
  }
};

// An example of these would name the good peer of a NIC that a finding names already.
bool explained_by_findings(const RunRecord& report, FailureKind kind) {
  return !report.has_fixed_pairs() && !report.findings.empty() &&
         (kind == FailureKind::unreachable || kind == FailureKind::broken || kind == FailureKind::agent_lost);
}

}  // namespace

std::vector<std::string> result_remarks(const RunRecord& report) {
  std::map<FailureKind, Occurrences> failures;
  std::map<std::string_view, Occurrences> notes;
  std::map<std::pair<std::string_view, std::string_view>, Occurrences> gpu_paths;
  for (const Trial& trial : report.trials) {
    const Outcome& outcome = trial.outcome;
    if (outcome.failure && !explained_by_findings(report, outcome.failure->kind))
      failures[outcome.failure->kind].add(trial);
    for (const std::string& note : outcome.notes) notes[note].add(trial);
    if (const auto& gpu = outcome.client.gpu ? outcome.client.gpu : outcome.server.gpu) {
      gpu_paths[{gpu->method.name(), gpu->distance}].add(trial);
    }
  }
  std::vector<std::string> remarks;
  remarks.reserve(failures.size() + notes.size() + gpu_paths.size());
  for (const auto& [kind, seen] : failures) {
    remarks.push_back(fmt::format("{} {}, {}{}: {}", seen.count, failure_label(kind), seen.count > 1 ? "such as " : "",
                                  link_label(report, *seen.first),
                                  seen.first->outcome.failure.value_or(Failure{}).reason));
  }
  std::vector<std::pair<std::string_view, Occurrences>> commonest(notes.begin(), notes.end());
  std::stable_sort(commonest.begin(), commonest.end(),
                   [](const auto& left, const auto& right) { return left.second.count > right.second.count; });
  for (const auto& [note, seen] : commonest) {
    const std::string where = seen.count > 1 ? counted(seen.count, "result") : link_label(report, *seen.first);
    remarks.push_back(fmt::format("{} ({})", note, where));
  }
  for (const auto& [path, seen] : gpu_paths) {
    remarks.push_back(fmt::format("GPU memory through {}, at PCIe distance '{}' ({})", path.first, path.second,
                                  counted(seen.count, "result")));
  }
  return remarks;
}

std::vector<Finding> fold_node_warnings(const std::vector<Finding>& warnings) {
  const auto folds = [](const Finding& each) {
    return each.kind == FindingKind::node && each.node && each.evidence.empty();
  };
  const auto text_of = [](const Finding& each) { return each.code.name() + each.reason + each.next_step.value_or(""); };
  std::map<std::string, std::vector<std::string>> nodes;
  std::vector<Finding> folded;
  for (const Finding& warning : warnings) {
    auto* alike = folds(warning) ? &nodes[text_of(warning)] : nullptr;
    if (alike == nullptr || alike->empty()) folded.push_back(warning);
    if (alike != nullptr) alike->push_back(*warning.node);
  }
  for (Finding& warning : folded) {
    if (folds(warning)) warning.node = fold_hostlist(nodes[text_of(warning)]);
  }
  return folded;
}

}  // namespace rdma_probe::report
