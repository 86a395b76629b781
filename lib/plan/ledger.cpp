#include "plan/ledger.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::plan {
namespace {

// One cause reads differently on each node and NIC, but only in names and numbers.
std::string cause_of(const std::string& reason, const std::string& node, const std::string& device) {
  std::vector<std::string> words = split(reason, " ,:;()'");
  std::erase_if(words, [&](const std::string& word) { return word == node || word == device; });
  std::string cause = join(words, " ");
  std::erase_if(cause, [](unsigned char c) { return std::isdigit(c) != 0; });
  return cause;
}

}  // namespace

bool fabric_failed(const Outcome& outcome) {
  return outcome.failure &&
         (outcome.failure->kind == FailureKind::unreachable || outcome.failure->kind == FailureKind::broken);
}

Ledger::Ledger(const Fabric& fabric, const RunRound& run_round, Remarks& remarks)
    : fabric_(fabric), run_round_(run_round), remarks_(remarks), lost_(fabric.nodes.size()) {}

std::vector<Outcome> Ledger::run(const Round& round) {
  if (round.measurements.empty()) return {};
  if (interrupted_) return {round.measurements.size(), Outcome{.failure = Failure{FailureKind::interrupted}}};
  ++rounds_;
  std::vector<Outcome> outcomes = run_round_(round);
  if (outcomes.size() != round.measurements.size()) {
    throw Error("a round of {} measurements gave {} outcomes", round.measurements.size(), outcomes.size());
  }
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (const auto& failure = outcomes[i].failure) note_failure(round.measurements[i], *failure);
  }
  return outcomes;
}

void Ledger::note_failure(const Measurement& measurement, const Failure& failure) {
  const NicRef end = failure.side == Side::server ? measurement.server : measurement.client;
  const std::string& node = fabric_.nodes[end.node].name;
  if (failure.kind == FailureKind::interrupted) {
    if (!interrupted_) remarks_.could_not_test(about_fabric("interrupted", "the run was stopped before it finished"));
    interrupted_ = true;
  } else if (failure.kind == FailureKind::agent_lost && failure.side) {
    if (!lost_[end.node]) remarks_.could_not_test(about_node(node, "agent-lost", failure.reason));
    lost_[end.node] = true;
  } else if (failure.kind == FailureKind::agent_lost || failure.kind == FailureKind::setup ||
             failure.kind == FailureKind::unsupported) {
    const std::string& device = fabric_.nodes[end.node].nics[end.nic].nic.name;
    Obstacle& obstacle = obstacles_[cause_of(failure.reason, node, device)];
    if (obstacle.nodes.empty()) obstacle.first = about_node(node, std::string(name_of(failure.kind)), failure.reason);
    obstacle.nodes.push_back(node);
  }
}

std::uint32_t Ledger::keep(const Measurement& measurement, Outcome outcome) {
  trials_.push_back({measurement, std::move(outcome), rounds_ - 1});
  const Link link = link_of(trials_.back());
  const std::uint32_t rail = fabric_.ports[link.server].rail;
  if (rail == fabric_.ports[link.client].rail) trials_.back().rail = rail;
  return trials_.size() - 1;
}

void Ledger::reserve(std::size_t more_trials) {
  // With room for retests: moving the trials of a large job would briefly double their memory.
  trials_.reserve(trials_.size() + more_trials + more_trials / 4);
}

Link Ledger::link_of(const Trial& trial) const {
  return {fabric_.id_of(trial.measurement.server), fabric_.id_of(trial.measurement.client)};
}

void Ledger::close(Assessment& assessment) {
  for (auto& entry : obstacles_) {
    Finding& warning = entry.second.first;
    const std::string nodes = brief_hostlist(std::move(entry.second.nodes));
    if (nodes != warning.node) warning = about_fabric(warning.code, fmt::format("on {}: {}", nodes, warning.reason));
    remarks_.could_not_test(std::move(warning));
  }
  std::erase_if(trials_, [](const Trial& trial) {
    return trial.outcome.failure && trial.outcome.failure->kind == FailureKind::interrupted;
  });
  assessment.trials = std::move(trials_);
  assessment.rounds = rounds_;
}

}  // namespace rdma_probe::plan
