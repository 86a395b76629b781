// A communicator is as slow as its slowest node, so a poor one is split into many small ones that run at once and are
// each other's peers. The nodes of the poor ones then meet good nodes until the judge names them, and the whole is run
// again without them. Only the proof that the judge asks for grows with the job, and it grows with the logarithm.

#include "plan/collectives.hpp"

#include <numeric>
#include <set>

#include "judge/nccl.hpp"

namespace rdma_probe::plan {
namespace {

using judge::CollectiveFamily;
using judge::CollectiveResult;
using Nodes = std::vector<std::uint32_t>;
using Communicators = std::vector<Communicator>;

// Where every small communicator is poor, or only the whole, more rounds of the same tell nothing new.
constexpr std::size_t most_rounds_alike = 2;

class FamilyPlan {
 public:
  FamilyPlan(const RunRecord& run, const std::vector<bool>& fit, const CollectiveFamily& family)
      : run_(run), fit_(fit), family_(family) {
    for (std::uint32_t node = 0; node < fit.size(); ++node) {
      if (fit[node] && run.nodes[node].nccl->gpus.size() > family.gpu.value_or(0)) members_.push_back(node);
    }
  }

  Communicators next() { return family_.scope == CollectiveScope::node ? inside_nodes() : across_nodes(); }
  // After next(). Something is still poor, and a larger communicator would only meet it again.
  bool has_given_up() const { return has_given_up_; }

 private:
  const Collective& record_of(const CollectiveResult& result) const { return run_.collectives[result.collective]; }
  bool is_fit(const CollectiveResult& result) const {
    return std::all_of(result.nodes.begin(), result.nodes.end(), [this](std::uint32_t node) { return fit_[node]; });
  }

  Communicator of(Nodes nodes, bool split, bool with_all_to_all) const {
    std::sort(nodes.begin(), nodes.end());
    Communicator made{family_.scope, family_.gpu, std::move(nodes), split};
    if (with_all_to_all) made.operations.push_back(Operation::all_to_all);
    return made;
  }

  // The judge ends the retests by naming a part, which for a slow one takes some seconds. Without any result to hold a
  // failure against, it names none.
  std::size_t most_rounds(const CollectiveResult& poor, bool any_good) const {
    const bool can_be_named = any_good || record_of(poor).error_kind != FailureKind::broken;
    return can_be_named ? static_cast<std::size_t>(run_.policy.max_retests) : most_rounds_alike;
  }

  Communicators inside_nodes() {
    std::vector<std::vector<const CollectiveResult*>> results(fit_.size());
    bool any_good = false;
    for (const CollectiveResult& result : family_.results) {
      results[result.nodes.front()].push_back(&result);
      any_good |= !result.poor;
    }
    const bool is_the_job = fit_.size() == 1;
    Communicators round;
    for (const std::uint32_t node : members_) {
      const CollectiveResult* last = results[node].empty() ? nullptr : results[node].back();
      const bool is_open = last == nullptr ? is_the_job || run_.nodes[node].nccl->gpus.size() > 1 : last->poor;
      if (is_open && (last == nullptr || results[node].size() < most_rounds(*last, any_good))) {
        round.push_back(of({node}, false, is_the_job));
      } else if (is_open) {
        has_given_up_ = true;
      }
    }
    return round;
  }

  Communicators across_nodes() {
    if (members_.size() < 2) return {};
    Communicators whole{of(members_, false, family_.scope == CollectiveScope::job)};
    // A node that has dropped out accounts for whatever was poor with it.
    std::vector<const CollectiveResult*> wholes;
    std::vector<const CollectiveResult*> splits;
    for (const CollectiveResult& result : family_.results) {
      const bool split = record_of(result).split;
      if (split && !wholes.empty()) splits.push_back(&result);
      if (!split && (is_fit(result) || !(result.doubtful || result.abandoned))) wholes.push_back(&result);
    }
    if (wholes.empty()) return whole;
    const CollectiveResult& last = *wholes.back();
    if (!last.doubtful) return {};
    if (Communicators parts = members_.size() > 2 ? split_up(splits, last) : Communicators(); !parts.empty())
      return parts;
    if (!last.poor) return {};
    const bool parts_are_good = std::any_of(splits.begin(), splits.end(), [](auto* each) { return !each->poor; });
    const std::size_t rounds = wholes.size() + (splits.empty() ? 0 : most_rounds_alike);
    has_given_up_ = parts_are_good ? wholes.size() > most_rounds_alike : rounds > most_rounds(last, false);
    return has_given_up_ ? Communicators() : whole;
  }

  Communicators split_up(const std::vector<const CollectiveResult*>& earlier, const CollectiveResult& whole) const {
    // Between two nodes NCCL sends half as much as in a larger ring, which can hide a slow one.
    const std::size_t size = members_.size() >= 12 ? 4 : 2;
    std::set<std::uint32_t> rounds;
    std::vector<bool> cleared(fit_.size());
    for (const CollectiveResult* result : earlier) {
      rounds.insert(record_of(*result).round);
      if (result->poor || result->abandoned) continue;
      for (const std::uint32_t node : result->nodes) cleared[node] = true;
    }
    Nodes good;
    Nodes suspects;
    for (const std::uint32_t node : members_) (cleared[node] ? good : suspects).push_back(node);
    const bool has_partners = good.size() + 1 >= size;
    if (rounds.size() >= (has_partners ? most_rounds(whole, true) : most_rounds_alike)) return {};
    Communicators round;
    for (Nodes& group :
         has_partners ? with_partners(suspects, good, size, rounds.size()) : all_in_groups(size, rounds.size()))
      round.push_back(of(std::move(group), true, record_of(whole).operation == Operation::all_to_all));
    return round;
  }

  // Neighbours first, then every second node. The last group borrows from the first.
  std::vector<Nodes> all_in_groups(std::size_t size, std::size_t turn) const {
    Nodes order;
    for (std::size_t first = 0; first <= turn; ++first) {
      for (std::size_t place = first; place < members_.size(); place += turn + 1) order.push_back(members_[place]);
    }
    if (order.size() % size != 0) std::rotate(order.begin(), order.begin() + static_cast<int>(turn), order.end());
    std::vector<Nodes> groups((order.size() + size - 1) / size);
    for (std::size_t place = 0; place < groups.size() * size; ++place)
      groups[place / size].push_back(order[place % order.size()]);
    return groups;
  }

  static std::vector<Nodes> with_partners(const Nodes& suspects, const Nodes& good, std::size_t size,
                                          std::size_t turn) {
    std::vector<Nodes> groups;
    std::size_t partner = turn * (size - 1);
    for (const std::uint32_t suspect : suspects) {
      Nodes& group = groups.emplace_back(1, suspect);
      while (group.size() < size) group.push_back(good[partner++ % good.size()]);
    }
    return groups;
  }

  const RunRecord& run_;
  const std::vector<bool>& fit_;
  const CollectiveFamily& family_;
  Nodes members_;
  bool has_given_up_ = false;
};

}  // namespace

std::vector<Communicator> next_communicators(const fabric::Fabric& fabric, const std::vector<Conclusion>& conclusions) {
  if (fabric.settings.mode != Mode::nccl) return {};
  const std::vector<bool> fit = judge::nodes_fit_for_collectives(fabric, conclusions);
  const std::vector<CollectiveFamily> observed = judge::observe_collectives(fabric);
  Communicators round;
  bool has_given_up = false;
  const auto plan = [&](CollectiveScope scope, std::optional<std::uint32_t> gpu) {
    const auto is_it = [&](const CollectiveFamily& each) { return each.scope == scope && each.gpu == gpu; };
    const auto found = std::find_if(observed.begin(), observed.end(), is_it);
    const CollectiveFamily unmeasured{scope, gpu};
    FamilyPlan family(fabric.run, fit, found != observed.end() ? *found : unmeasured);
    for (Communicator& next : family.next()) round.push_back(std::move(next));
    has_given_up |= family.has_given_up();
  };
  plan(CollectiveScope::node, std::nullopt);
  if (!round.empty() || has_given_up) return round;
  std::size_t gpus = 0;
  for (std::size_t node = 0; node < fit.size(); ++node)
    gpus = std::max(gpus, fit[node] ? fabric.nodes[node].nccl->gpus.size() : 0);
  // With one GPU on each node, the rail is the job.
  for (std::uint32_t gpu = 0; gpus > 1 && gpu < gpus; ++gpu) plan(CollectiveScope::rail, gpu);
  if (round.empty() && !has_given_up) plan(CollectiveScope::job, std::nullopt);
  return round;
}

}  // namespace rdma_probe::plan
