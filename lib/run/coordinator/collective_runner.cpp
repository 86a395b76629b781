#include "coordinator/collective_runner.hpp"

#include <cmath>
#include <set>

#include "base/hostlist.hpp"
#include "base/units.hpp"

namespace rdma_probe::coordinator {
namespace {

using protocol::NcclAnswer;
using protocol::NcclStep;

// When one rank dies its neighbours fail too, and may be heard first.
constexpr Duration wait_after_failure = 1s;
constexpr Duration kill_limit = 20s;
constexpr double usual_span_s = 0.2;

bool is_of_one_node(FailureKind kind) { return kind == FailureKind::setup || kind == FailureKind::agent_lost; }

std::string_view what_hung(NcclStep step, Operation operation) {
  if (step == NcclStep::start) return "the start of the GPU's driver or of the library";
  if (step == NcclStep::make_id) return "ncclGetUniqueId";
  if (step == NcclStep::join) return "NCCL's initialisation";
  return step == NcclStep::leave ? "NCCL's abort" : name_of(operation);
}

// Takes the first of `waiting`, and each later one that needs nothing of what those before it need.
template <class Item, class Needs>
std::vector<Item> take_independent(std::vector<Item>& waiting, const Needs& needs_of) {
  std::vector<Item> taken;
  std::set<std::uint64_t> used;
  std::erase_if(waiting, [&](const Item& item) {
    const std::vector<std::uint64_t> needs = needs_of(item);
    if (std::any_of(needs.begin(), needs.end(), [&](std::uint64_t need) { return used.contains(need); })) return false;
    used.insert(needs.begin(), needs.end());
    taken.push_back(item);
    return true;
  });
  return taken;
}

}  // namespace

CollectiveRunner::Team CollectiveRunner::make_team(const Communicator& plan) const {
  Team team{plan};
  for (const std::uint32_t node : plan.nodes) {
    team.first_ranks.push_back(team.ranks);
    team.ranks += plan.gpu ? 1 : nodes_[node].nccl->gpus.size();
  }
  return team;
}

void CollectiveRunner::start_ranks() {
  std::vector<Team> alone;
  for (std::uint32_t node = 0; node < nodes_.size(); ++node) {
    if (fleet_.absence(node)) continue;
    nodes_[node].nccl.emplace();
    alone.push_back(make_team({.nodes = {node}}));
  }
  Teams teams;
  for (Team& team : alone) teams.push_back(&team);
  step(teams, NcclStep::start);
}

std::vector<Collective> CollectiveRunner::run(const std::vector<Communicator>& round) {
  std::vector<Team> teams;
  teams.reserve(round.size());
  Teams waiting;
  for (const Communicator& plan : round) waiting.push_back(&teams.emplace_back(make_team(plan)));
  const auto ranks_of = [this](const Team* team) {
    std::vector<std::uint64_t> ranks;
    for (const std::uint64_t node : team->plan.nodes) {
      for (std::uint32_t gpu = 0; gpu < nodes_[node].nccl->gpus.size(); ++gpu) {
        if (team->plan.gpu.value_or(gpu) == gpu) ranks.push_back(node << 32 | gpu);
      }
    }
    return ranks;
  };
  while (!waiting.empty() && !fleet_.interrupted()) run_together(take_independent(waiting, ranks_of));
  ++rounds_;
  return std::exchange(results_, {});
}

void CollectiveRunner::run_together(const Teams& teams) {
  for (const NcclStep each : {NcclStep::start, NcclStep::make_id, NcclStep::join}) step(teams, each);
  // Connections open at the first operation, which is where a bad one hangs. All wait for that at once.
  for (Team* team : teams) team->ladder.emplace(team->ranks, most_bytes_, 0);
  if (teams.size() > 1) step(teams, NcclStep::run);
  const auto nodes_of = [](const Team* team) {
    return std::vector<std::uint64_t>(team->plan.nodes.begin(), team->plan.nodes.end());
  };
  for (Teams waiting = teams; !waiting.empty();) time_together(take_independent(waiting, nodes_of));
  for (const Team* team : teams) {
    const std::optional<Failure>& failure = team->failure;
    if (failure && failure->kind != FailureKind::interrupted)
      record(*team, {.at_s = now_s_(), .error_kind = failure->kind, .error = failure->reason});
  }
  step(teams, NcclStep::leave);
}

void CollectiveRunner::time_together(Teams teams) {
  for (Team* team : teams) team->ladder.reset();
  for (;;) {
    std::erase_if(teams, [](Team* team) { return team->failure || team->operation == team->plan.operations.size(); });
    if (teams.empty()) return;
    for (Team* team : teams) {
      if (!team->ladder)
        team->ladder.emplace(team->ranks, most_bytes_, settings_.agent.bench.duration_s.value_or(usual_span_s));
    }
    const std::uint32_t before = resumptions(teams);
    step(teams, NcclStep::run);
    const bool disturbed = resumptions(teams) != before;
    for (Team* team : teams) {
      if (!team->failure) take_run(*team, disturbed);
    }
  }
}

// A step during which the job was suspended is run again.
void CollectiveRunner::take_run(Team& team, bool disturbed) {
  Collective result{.size_bytes = team.ladder->size_bytes(), .iterations = team.ladder->iterations()};
  result.nics_per_node = team.answers.front()->nic_count;
  std::vector<std::string> wrong_nodes;
  std::uint64_t wrong_elements = 0;
  double elapsed_s = 0;
  for (std::size_t member = 0; member < team.answers.size(); ++member) {
    const NcclAnswer& answer = *team.answers[member];
    elapsed_s += answer.elapsed_s / team.ranks;
    result.nics_per_node = std::min(*result.nics_per_node, answer.nic_count);
    wrong_elements += answer.wrong_elements;
    if (answer.wrong_elements > 0) wrong_nodes.push_back(nodes_[team.plan.nodes[member]].name);
  }
  const double time_s = std::max(elapsed_s / *result.iterations, 1e-9);
  if (wrong_elements == 0 && (disturbed || team.ladder->climb(time_s))) return;
  result.at_s = now_s_() - elapsed_s;
  const Operation operation = team.plan.operations[team.operation];
  if (wrong_elements > 0) {
    result.error_kind = FailureKind::corrupt;
    result.error = fmt::format("{} gave {} wrong values, on {}", name_of(operation), wrong_elements,
                               fold_hostlist(std::move(wrong_nodes)));
  } else {
    result.time_us = time_s * 1e6;
    if (team.ranks > 1) {
      result.bus_gbytes_per_s =
          bus_gbytes_per_s(operation, team.ranks, static_cast<double>(*result.size_bytes), *result.time_us);
    }
  }
  record(team, std::move(result));
  team.ladder.reset();
  ++team.operation;
}

void CollectiveRunner::record(const Team& team, Collective result) {
  result.operation = team.plan.operations[team.operation];
  result.scope = team.plan.scope;
  result.gpu = team.plan.gpu;
  for (const std::uint32_t node : team.plan.nodes) result.nodes.push_back(nodes_[node].name);
  result.split = team.plan.split;
  result.round = rounds_;
  result.ranks = team.ranks;
  results_.push_back(std::move(result));
}

protocol::NcclOrder CollectiveRunner::order_for(const Team& team, std::size_t member, NcclStep step) const {
  protocol::NcclOrder order{step, team.plan.gpu, team.first_ranks[member], team.ranks};
  if (step == NcclStep::join) order.id = team.id;
  if (step != NcclStep::run) return order;
  order.operation = team.plan.operations[team.operation];
  order.size_bytes = team.ladder->size_bytes();
  order.iterations = team.ladder->iterations();
  order.checks = team.ladder->is_last();
  return order;
}

// Eight GPUs take some twenty seconds to wake, and the largest jobs have taken 3 ms a rank to initialise.
Duration CollectiveRunner::limit_of(const Team& team, NcclStep step) const {
  const double timeout_s = settings_.agent.bench.timeout_s;
  if (step == NcclStep::start) return from_seconds(60 * timeout_s);
  const double traffic_s = step == NcclStep::run ? 4 * team.ladder->expected_s() : 0;
  return from_seconds(30 * timeout_s + std::floor(0.01 * team.ranks + traffic_s));
}

void CollectiveRunner::step(Teams teams, NcclStep step) {
  struct Waiting {
    Team* team;
    Duration due;
    std::vector<NcclOrders::Number> numbers;
    std::vector<NcclOrders::Number> unanswered;
  };
  std::erase_if(teams, [](const Team* team) { return team->failure.has_value(); });
  std::vector<Waiting> sent;
  for (Team* team : teams) {
    Waiting& each = sent.emplace_back(Waiting{team, fleet_.run_time() + limit_of(*team, step)});
    for (std::size_t member = 0; member < (step == NcclStep::make_id ? 1 : team->plan.nodes.size()); ++member)
      each.numbers.push_back(orders_.send(team->plan.nodes[member], order_for(*team, member, step)));
    each.unanswered = each.numbers;
  }
  const auto still_waits = [&](Waiting& each) {
    std::erase_if(each.unanswered, [&](NcclOrders::Number number) {
      const NcclAnswer* answer = orders_.peek(number);
      // Ranks start without each other.
      if (answer != nullptr && answer->failure && step != NcclStep::start)
        each.due = std::min(each.due, fleet_.run_time() + wait_after_failure);
      return answer != nullptr;
    });
    return !each.unanswered.empty() && fleet_.run_time() < each.due;
  };
  while (std::count_if(sent.begin(), sent.end(), still_waits) > 0 && !fleet_.interrupted()) {
    fleet_.turn(100ms);
    progress_.show([&] { return fmt::format("NCCL, round {}: {}", rounds_ + 1, name_of(step)); });
  }
  for (const Waiting& each : sent) {
    each.team->answers.clear();
    for (const NcclOrders::Number number : each.numbers) each.team->answers.push_back(orders_.close(number));
    find_failure(*each.team, step);
  }
  std::erase_if(teams, [](const Team* team) { return !team->failure; });
  if (!fleet_.interrupted()) kill(teams);
}

// What concerns one node alone keeps that node out from now on, and says nothing of the others.
void CollectiveRunner::find_failure(Team& team, NcclStep step) {
  const auto fail = [&](std::uint32_t node, Failure failure) {
    if (step == NcclStep::start || step == NcclStep::make_id || step == NcclStep::leave)
      failure.kind = is_of_one_node(failure.kind) ? failure.kind : FailureKind::setup;
    if (is_of_one_node(failure.kind) && !nodes_[node].nccl->error) nodes_[node].nccl->error = failure.reason;
    if (team.plan.nodes.size() > 1) failure.reason = fmt::format("on {}, {}", nodes_[node].name, failure.reason);
    if (!team.failure || (is_of_one_node(failure.kind) && !is_of_one_node(team.failure->kind))) team.failure = failure;
  };
  std::vector<std::uint32_t> silent;
  for (std::size_t member = 0; member < team.answers.size(); ++member) {
    const std::uint32_t node = team.plan.nodes[member];
    const std::optional<NcclAnswer>& answer = team.answers[member];
    if (!answer) silent.push_back(node);
    if (answer) take_facts(node, *answer);
    if (answer && answer->failure && !fleet_.interrupted()) fail(node, *answer->failure);
    if (answer && step == NcclStep::make_id) team.id = answer->id;
  }
  if (fleet_.interrupted()) team.failure = {FailureKind::interrupted};
  if (silent.empty() || (team.failure && step != NcclStep::start) || fleet_.interrupted()) return;
  const Operation operation = step == NcclStep::run ? team.plan.operations[team.operation] : Operation::all_reduce;
  const Failure hang{FailureKind::broken, std::nullopt,
                     fmt::format("{} hung for {}", what_hung(step, operation), format_duration(limit_of(team, step)))};
  if (step == NcclStep::join || step == NcclStep::run) {
    team.failure = hang;
    return;
  }
  for (const std::uint32_t node : silent) fail(node, hang);
}

void CollectiveRunner::kill(const Teams& teams) {
  std::vector<NcclOrders::Number> numbers;
  for (const Team* team : teams) {
    for (const std::uint32_t node : team->plan.nodes)
      numbers.push_back(orders_.send(node, {NcclStep::kill, team->plan.gpu}));
  }
  orders_.await(numbers, kill_limit);
  auto number = numbers.begin();
  for (Team* team : teams) {
    std::string& reason = team->failure->reason;
    for (const std::uint32_t node : team->plan.nodes) {
      const NcclAnswer answer = orders_.close(*number++).value_or(NcclAnswer{});
      take_facts(node, answer);
      if (!answer.warning.empty() && !reason.ends_with(')') && team->failure->kind == FailureKind::broken)
        reason += fmt::format(" ({}: {})", nodes_[node].name, answer.warning);
    }
  }
}

void CollectiveRunner::take_facts(std::uint32_t node, const NcclAnswer& answer) {
  Inventory& inventory = nodes_[node];
  if (answer.use) {
    const std::optional<std::string> error = inventory.nccl->error;
    inventory.nccl.emplace(*answer.use).error = error;
  }
  if (answer.bootstrap) inventory.bootstrap = answer.bootstrap;
  // Two arrays, and room for NCCL's own buffers.
  if (answer.free_bytes >= 8 && !answer.failure)
    most_bytes_ = std::min(most_bytes_, std::bit_floor(answer.free_bytes / 8));
}

std::uint32_t CollectiveRunner::resumptions(const Teams& teams) const {
  std::uint32_t count = 0;
  for (const Team* team : teams) {
    for (const std::uint32_t node : team->plan.nodes) count += fleet_.resumptions(node);
  }
  return count;
}

}  // namespace rdma_probe::coordinator
