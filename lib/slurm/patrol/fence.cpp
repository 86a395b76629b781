#include "patrol/fence.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "patrol/allocation.hpp"
#include "patrol/waiting.hpp"

namespace rdma_probe::patrol {
namespace {

// Slurm uses an undrained node only once it has registered again.
constexpr Duration registration_limit = 2min;
constexpr const char* lost_reason = "retest cut short, and the patrol has lost the earlier reason";

// Absent if there is no such reservation.
std::optional<Nodes> reserved_nodes(const std::string& reservation) {
  for (const std::string& line : split(slurm::ask({"scontrol", "--oneliner", "show", "reservations"}), "\n")) {
    if (!line.starts_with("ReservationName=" + reservation + " ")) continue;
    for (const std::string& word : split(line, " ")) {
      if (word.starts_with("Nodes=")) return word == "Nodes=(null)" ? Nodes() : expand_hostlist(word.substr(6));
    }
  }
  return std::nullopt;
}

// The reservation says which nodes are fenced. The record only has their reasons, and outlasts it.
Nodes close_fence(DrainRecord& record, const Nodes& resumed) {
  end_jobs_named(record.patrol_name());
  const std::optional<Nodes> fenced = reserved_nodes(record.patrol_name());
  if (fenced) {
    const SlurmNodes now = list_slurm_nodes();
    for (const std::string& node : *fenced) {
      // Whoever has drained it meanwhile has given it a newer reason.
      if (now.contains(node) && now.at(node).state.contains("drain")) continue;
      if (std::count(resumed.begin(), resumed.end(), node) == 0)
        drain_node(node, record.fenced_reason(node).value_or(lost_reason));
    }
    slurm::ask({"scontrol", "delete", "ReservationName=" + record.patrol_name()});
  }
  record.set_fenced_reasons({});
  return fenced.value_or(Nodes());
}

}  // namespace

Fence::Fence(DrainRecord& record, const slurm::JobOwner& owner, const Nodes& nodes) : record_(record) {
  const SlurmNodes now = list_slurm_nodes();
  std::map<std::string, std::string> reasons;
  for (const std::string& node : nodes) {
    if (!now.contains(node) || !now.at(node).is_drained()) continue;
    reasons[node] = now.at(node).reason.value_or("");
    nodes_.push_back(node);
  }
  if (nodes_.empty()) return;
  record.set_fenced_reasons(std::move(reasons));
  // FLEX lets the job have peers outside it, so no good node is ever reserved. OVERLAP allows for later maintenance.
  const ProcessOutput made =
      slurm::run({"scontrol", "create", "reservation", "ReservationName=" + record.patrol_name(), "StartTime=now",
                  "Duration=infinite", "Flags=FLEX,OVERLAP", "Users=" + owner.name, "Nodes=" + fold_hostlist(nodes_)});
  if (made.status == 0) return;
  throw UsageError("Slurm refuses the reservation in which to retest {}: '{}'; slurmctld's log has the cause",
                   fold_hostlist(nodes_), join(split(made.err, "\n"), "; "));
}

Fence::~Fence() {
  try {
    if (!is_closed_) close({});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rdma-probe: the reservation %s is left to the next patrol: %s\n",
                 record_.patrol_name().c_str(), error.what());
  }
}

Nodes Fence::open() {
  if (nodes_.empty()) return {};
  undrain_nodes(nodes_);
  Nodes answering;
  const auto all_answer = [&] {
    const SlurmNodes now = list_slurm_nodes();
    answering = nodes_;
    std::erase_if(answering, [&](const std::string& node) {
      return !now.contains(node) || now.at(node).state.contains("not_responding");
    });
    return answering.size() == nodes_.size();
  };
  wait_until(all_answer, registration_limit);
  return answering;
}

void Fence::close(const Nodes& resumed) {
  close_fence(record_, resumed);
  is_closed_ = true;
}

Nodes close_left_fence(DrainRecord& record) { return close_fence(record, {}); }

}  // namespace rdma_probe::patrol
