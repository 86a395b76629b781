// Puts the collectives to the search. One crosses the ranks of all its nodes, and whatever they have in common.

#include <map>
#include <set>

#include <span>
#include "judge/nccl.hpp"
#include "judge/noise.hpp"
#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

// An end is a node's share of one family of communicators. The parts of several rails exist only among rails.
enum CollectivePart : std::uint8_t { end, end_on_every_rail, whole_family, every_rail };
// The whole and two ways of splitting it, since two bad nodes can spoil every group of one way.
constexpr std::size_t rounds_to_name_all = 3;

class ScopeReview {
 public:
  ScopeReview(Draft& draft, std::span<const CollectiveFamily> families)
      : draft_(draft),
        run_(draft.evidence),
        families_(families),
        fit_(nodes_fit_for_collectives(draft.fabric, draft.diagnosis.conclusions)),
        members_(families.size()) {
    for (std::uint32_t family = 0; family < families.size(); ++family) {
      for (const CollectiveResult& result : families[family].results) {
        if (result.abandoned || (result.poor && !is_fit(result))) continue;
        results_.push_back({&result, family});
        members_[family].insert(result.nodes.begin(), result.nodes.end());
        any_good_ |= !result.poor;
      }
      std::erase_if(members_[family], [this](std::uint32_t node) { return !fit_[node]; });
    }
    std::stable_sort(results_.begin(), results_.end(),
                     [](const Entry& a, const Entry& b) { return a.result->collective < b.result->collective; });
  }

  void make() {
    for (const Suspect& suspect : explain()) review(suspect);
    report_the_rest();
  }

 private:
  struct Entry {
    const CollectiveResult* result;
    std::uint32_t family;
    bool explained = false;
  };

  const Collective& record_of(const Entry& entry) const { return run_.collectives[entry.result->collective]; }
  bool is_fit(const CollectiveResult& result) const {
    return std::all_of(result.nodes.begin(), result.nodes.end(), [this](std::uint32_t node) { return fit_[node]; });
  }
  std::uint32_t end_index(std::uint32_t node, std::uint32_t family) const { return node * families_.size() + family; }

  template <class Visit>
  void visit_parts(const Entry& entry, const Visit& visit) const {
    const auto rails = static_cast<std::uint32_t>(families_.size());
    const auto members = static_cast<std::uint32_t>(members_[entry.family].size());
    for (const std::uint32_t node : entry.result->nodes) {
      const std::uint32_t own = end_index(node, entry.family);
      visit({end, own}, PartTraits{}, own);
      if (rails > 1) visit({end_on_every_rail, node}, {.least_members = rails, .size = 1}, own);
      // Where nothing tells the nodes apart, this is the likelier.
      if (members > 1) visit({whole_family, entry.family}, {.rarity = 2.5, .least_members = members, .size = 2}, own);
      if (rails > 1) visit({every_rail, 0}, {.rarity = 2.5, .least_members = members * rails, .size = 3}, own);
    }
  }

  std::vector<Suspect> explain() const {
    Search search = draft_.search();
    const Noise noise(Metric::bandwidth, run_.policy);
    for (std::uint32_t index = 0; index < results_.size(); ++index) {
      const CollectiveResult& result = *results_[index].result;
      if (!result.poor) continue;
      const Collective& record = record_of(results_[index]);
      search.add_poor({.source = index,
                       .attempt = record.round,
                       .surprise = record.error_kind ? surprise_of(0) : noise.surprise(result.share, 0),
                       .at_s = record.at_s,
                       .may_be_a_dip = !record.error_kind,
                       .retest = record.round > record_of(results_.front()).round});
      visit_parts(results_[index], [&](PartId id, const PartTraits& traits, std::uint32_t member) {
        search.crosses(id, traits, member);
      });
    }
    for (const Entry& entry : results_) {
      // A whole has no peers, and may pass its lenient baseline with a slow node in it.
      if (entry.result->starved || (record_of(entry).split ? entry.result->poor : entry.result->doubtful)) continue;
      visit_parts(entry, [&](PartId id, const PartTraits&, std::uint32_t) { search.add_good(id, beyond_luck_count); });
    }
    return search.explain();
  }

  Conclusion& add(Severity severity, Part part, const Entry& entry) {
    const CollectiveResult& result = *entry.result;
    const std::optional<FailureKind> failure = record_of(entry).error_kind;
    const Cause cause = !failure                          ? Cause::slow_collective
                        : failure == FailureKind::corrupt ? Cause::corrupt
                        : severity == Severity::fault     ? Cause::broken
                                                          : Cause::nccl_untested;
    Conclusion& added = draft_.add({severity, part, cause});
    added.node = result.nodes.front();
    added.nccl = NcclGrounds{result.nodes, result.collective, result.baseline_gbytes_per_s, result.yardstick};
    return added;
  }

  // Where no communicator works at all, the cause may as well lie in how the probe runs the library.
  void review(const Suspect& suspect) {
    const bool of_a_node = suspect.part.kind == end || suspect.part.kind == end_on_every_rail;
    std::set<std::uint32_t> rounds;
    for (const std::uint32_t source : suspect.sources) rounds.insert(record_of(results_[source]).round);
    if (!suspect.proved || (of_a_node ? !suspect.distinct : rounds.size() < rounds_to_name_all)) return;
    const Entry& example = results_[of_a_node ? suspect.sources.back() : suspect.sources.front()];
    if (record_of(example).error_kind == FailureKind::broken && !any_good_) return;
    const bool is_rail = suspect.part.kind == whole_family && families_[example.family].gpu;
    Conclusion& made = add(Severity::fault, of_a_node ? Part::node : is_rail ? Part::rail : Part::fabric, example);
    if (of_a_node) made.node = suspect.part.index / (suspect.part.kind == end ? families_.size() : 1);
    made.nccl->on_every_rail = suspect.part.kind == end_on_every_rail || suspect.part.kind == every_rail;
    for (Entry& entry : results_) {
      visit_parts(entry, [&](PartId id, const PartTraits&, std::uint32_t) { entry.explained |= id == suspect.part; });
    }
  }

  // The nodes of a slow communicator did well afterwards, in one that was no smaller.
  bool has_passed(const Entry& slow) const {
    std::set<std::uint32_t> left(slow.result->nodes.begin(), slow.result->nodes.end());
    for (const Entry* later = &slow; later != results_.data() + results_.size(); ++later) {
      if (later->family != slow.family || later->result->poor || record_of(*later).split > record_of(slow).split)
        continue;
      for (const std::uint32_t node : later->result->nodes) left.erase(node);
    }
    return left.empty();
  }

  // Nothing is erased, and no good result makes up for a wrong sum. It gives the gravest, once for each node or rail.
  void report_the_rest() {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::pair<Severity, const Entry*>> gravest;
    const bool inside_nodes = families_.front().scope == CollectiveScope::node;
    for (const Entry& entry : results_) {
      if (entry.explained || !(entry.result->poor || entry.result->starved)) continue;
      const std::optional<FailureKind> failure = record_of(entry).error_kind;
      const Severity severity = failure == FailureKind::corrupt                            ? Severity::fault
                                : entry.result->starved || (!failure && has_passed(entry)) ? Severity::warning
                                                                                           : Severity::untested;
      auto& kept = gravest.try_emplace({entry.family, inside_nodes ? entry.result->nodes.front() : 0}, severity, &entry)
                       .first->second;
      if (severity < kept.first) kept = {severity, &entry};
    }
    for (const auto& [place, kept] : gravest) {
      const auto& [severity, entry] = kept;
      Conclusion& made = add(severity,
                             inside_nodes                 ? Part::node
                             : families_[place.first].gpu ? Part::rail
                                                          : Part::fabric,
                             *entry);
      if (severity == Severity::warning) made.cause = entry->result->starved ? Cause::limited : Cause::transient;
      made.nccl->located = inside_nodes;
    }
  }

  Draft& draft_;
  const RunRecord& run_;
  std::span<const CollectiveFamily> families_;
  std::vector<bool> fit_;
  std::vector<std::set<std::uint32_t>> members_;  // of each family
  std::vector<Entry> results_;                    // in order of time, without those that an earlier fault accounts for
  bool any_good_ = false;
};

}  // namespace

void explain_collectives(Draft& draft) {
  if (draft.evidence.settings.mode != Mode::nccl) return;
  const std::vector<CollectiveFamily> families = observe_collectives(draft.fabric);
  for (auto first = families.begin(), last = first; first != families.end(); first = last) {
    last =
        std::find_if(first, families.end(), [&](const CollectiveFamily& each) { return each.scope != first->scope; });
    ScopeReview(draft, {first, last}).make();
  }
  const std::vector<Conclusion>& all = draft.diagnosis.conclusions;
  const std::vector<bool> proved = nodes_proved_by_collectives(draft.fabric, families);
  if (std::all_of(all.begin(), all.end(), [](const Conclusion& each) { return each.severity == Severity::warning; }) &&
      std::count(proved.begin(), proved.end(), false) > 0)
    draft.add({Severity::untested, Part::fabric, Cause::nccl_untested}).nccl = NcclGrounds{};
}

}  // namespace rdma_probe::judge
