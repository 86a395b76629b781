#include "plan/remarks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::size_t listed_warnings_per_code = 16;

}  // namespace

void Remarks::warn(Finding warning) {
  if (warning.kind == "nic" || warning.kind == "link") {
    Surplus& surplus = surplus_by_code_[warning.code];
    if (++surplus.seen > listed_warnings_per_code) {
      surplus.nodes.push_back(warning.node.value_or(""));
      return;
    }
  }
  warnings_.push_back(std::move(warning));
}

void Remarks::could_not_test(Finding warning) {
  incomplete_ = true;
  warn(std::move(warning));
}

void Remarks::note(const std::string& text) {
  if (std::find(notes_.begin(), notes_.end(), text) == notes_.end()) notes_.push_back(text);
}

void Remarks::conclude(Assessment& assessment) {
  for (auto& [code, surplus] : surplus_by_code_) {
    const std::size_t count = surplus.nodes.size();
    if (count == 0) continue;
    warnings_.push_back(about_fabric(code, fmt::format("the same goes for {} more NICs or links, on {}", count,
                                                       brief_hostlist(std::move(surplus.nodes)))));
  }
  const bool measured = std::any_of(assessment.trials.begin(), assessment.trials.end(),
                                    [](const Trial& trial) { return !trial.outcome.failure; });
  if (!measured && findings_.empty() && warnings_.empty()) {
    warnings_.push_back(about_fabric("no-peer", "no two nodes have NICs of a kind that could be paired"));
  }
  assessment.verdict = !findings_.empty()         ? Verdict::faulty
                       : incomplete_ || !measured ? Verdict::untested
                                                  : Verdict::healthy;
  assessment.findings = std::move(findings_);
  assessment.warnings = std::move(warnings_);
  assessment.notes = std::move(notes_);
}

Finding about_fabric(std::string code, std::string reason) {
  return {.kind = "fabric", .code = std::move(code), .reason = std::move(reason)};
}

Finding about_node(const std::string& node, std::string code, std::string reason) {
  return {.kind = "node", .code = std::move(code), .node = node, .reason = std::move(reason)};
}

std::string brief_hostlist(std::vector<std::string> nodes) {
  constexpr std::size_t longest = 160;
  const std::string list = fold_hostlist(std::move(nodes));
  return list.size() <= longest ? list : list.substr(0, std::min(list.rfind(',', longest), longest)) + ",...";
}

}  // namespace rdma_probe::plan
