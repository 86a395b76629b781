// A communicator is as slow as its slowest node, so a poor one is split into many small ones that run at once and are
// each other's peers. The nodes of the poor ones then meet good nodes until the judge names them, and the whole is run
// again without them. None of that takes more rounds in a larger job.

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

// After so many rounds a suspect is left unknown.
constexpr std::size_t most_rounds_of_retests = 6;
// Where everything is poor, or only the whole, further rounds tell nothing new.
constexpr std::size_t most_rounds_alike = 3;

class FamilyPlan {
 public:
  FamilyPlan(const RunRecord& run, const std::vector<bool>& fit, const CollectiveFamily& family)
      : run_(run), fit_(fit), family_(family) {
    for (std::uint32_t node = 0; node < fit.size(); ++node) {
      if (fit[node] && run.nodes[node].nccl->gpus.size() > family.gpu.value_or(0)) members_.push_back(node);
    }
  }

  Communicators next() const { return family_.scope == CollectiveScope::node ? inside_nodes() : across_nodes(); }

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

  Communicators inside_nodes() const {
    std::vector<std::size_t> tries(fit_.size());
    std::vector<bool> good(fit_.size());
    for (const CollectiveResult& result : family_.results) {
      ++tries[result.nodes.front()];
      good[result.nodes.front()] = !result.poor;
    }
    const bool any_good = std::count(good.begin(), good.end(), true) > 0;
    const bool is_the_job = fit_.size() == 1;
    Communicators round;
    for (const std::uint32_t node : members_) {
      if (!good[node] && tries[node] < (any_good ? most_rounds_of_retests : most_rounds_alike) &&
          (is_the_job || run_.nodes[node].nccl->gpus.size() > 1))
        round.push_back(of({node}, false, is_the_job));
    }
    return round;
  }

  Communicators across_nodes() const {
    if (members_.size() < 2) return {};
    Communicators whole{of(members_, false, family_.scope == CollectiveScope::job)};
    // Those since the last node dropped out.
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
    Communicators parts = members_.size() > 2 ? split_up(splits, last) : Communicators();
    if (!parts.empty()) return parts;
    const bool parts_explain_it =
        !splits.empty() && std::all_of(splits.begin(), splits.end(), [](auto* each) { return each->poor; });
    return last.poor && !parts_explain_it && wholes.size() < most_rounds_alike ? whole : Communicators();
  }

  Communicators split_up(const std::vector<const CollectiveResult*>& earlier, const CollectiveResult& whole) const {
    // Between two nodes NCCL sends half as much as in a larger ring, which can hide a slow one.
    const std::size_t size = members_.size() >= 12 ? 4 : 2;
    const bool with_all_to_all = record_of(whole).operation == Operation::all_to_all;
    std::set<std::uint32_t> rounds;
    std::vector<bool> cleared(fit_.size());
    for (const CollectiveResult* result : earlier) {
      rounds.insert(record_of(*result).round);
      for (const std::uint32_t node : result->nodes)
        cleared[node] = cleared[node] || (!result->poor && !result->abandoned);
    }
    Nodes good;
    Nodes suspects;
    for (const std::uint32_t node : members_) (cleared[node] ? good : suspects).push_back(node);
    if (rounds.size() >= (good.empty() ? most_rounds_alike : most_rounds_of_retests)) return {};
    Communicators round;
    // Each round takes other neighbours, and the last group borrows from the first.
    for (std::size_t first = 0; good.size() + 1 < size && first < members_.size(); first += size) {
      Nodes group;
      for (std::size_t i = 0; i < size; ++i) group.push_back(members_[(rounds.size() + first + i) % members_.size()]);
      round.push_back(of(std::move(group), true, with_all_to_all));
    }
    if (!round.empty()) return round;
    std::size_t partner = rounds.size() * (size - 1);
    for (const std::uint32_t suspect : suspects) {
      Nodes group{suspect};
      while (group.size() < size) group.push_back(good[partner++ % good.size()]);
      round.push_back(of(std::move(group), true, with_all_to_all));
    }
    return round;
  }

  const RunRecord& run_;
  const std::vector<bool>& fit_;
  const CollectiveFamily& family_;
  Nodes members_;
};

}  // namespace

std::vector<Communicator> next_communicators(const fabric::Fabric& fabric, const std::vector<Conclusion>& conclusions) {
  if (fabric.settings.mode != Mode::nccl) return {};
  const std::vector<bool> fit = judge::nodes_fit_for_collectives(fabric, conclusions);
  const std::vector<CollectiveFamily> observed = judge::observe_collectives(fabric);
  Communicators round;
  const auto plan = [&](CollectiveScope scope, std::optional<std::uint32_t> gpu) {
    const auto is_it = [&](const CollectiveFamily& each) { return each.scope == scope && each.gpu == gpu; };
    const auto found = std::find_if(observed.begin(), observed.end(), is_it);
    const CollectiveFamily unmeasured{scope, gpu};
    for (Communicator& next : FamilyPlan(fabric.run, fit, found != observed.end() ? *found : unmeasured).next())
      round.push_back(std::move(next));
  };
  plan(CollectiveScope::node, std::nullopt);
  if (!round.empty()) return round;
  std::size_t gpus = 0;
  for (std::size_t node = 0; node < fit.size(); ++node)
    gpus = std::max(gpus, fit[node] ? fabric.nodes[node].nccl->gpus.size() : 0);
  // With one GPU on each node, the rail is the job.
  for (std::uint32_t gpu = 0; gpus > 1 && gpu < gpus; ++gpu) plan(CollectiveScope::rail, gpu);
  if (round.empty()) plan(CollectiveScope::job, std::nullopt);
  return round;
}

}  // namespace rdma_probe::plan
