#include "judge/search.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <span>

namespace rdma_probe::judge {
namespace {

// A bad part gives about one good result in four hundred.
constexpr double good_result_evidence = 6;
// Less than this is rounding.
constexpr double least_gain = 1e-3;

}  // namespace

double surprise_of(double chance) { return -std::log(std::clamp(chance, 1e-4, 1.0)); }

bool is_beyond_luck(double evidence, double chances, const Policy& policy) {
  return evidence >= std::log(chances / policy.false_alarm_chance);
}

void Search::add_poor(const Observation& observation) {
  observations_.push_back(observation);
  first_crossed_.push_back(crossed_.size());
}

void Search::crosses(PartId part, const PartTraits& traits, std::optional<std::uint32_t> member) {
  places_.resize(std::max<std::size_t>(places_.size(), part.kind + 1));
  std::vector<Index>& places = places_[part.kind];
  places.resize(std::max<std::size_t>(places.size(), part.index + 1));
  if (places[part.index] == 0) {
    candidates_.push_back({part, traits});
    places[part.index] = candidates_.size();
  }
  const Index index = places[part.index] - 1;
  Candidate& candidate = candidates_[index];
  if (member) members_.push_back({index, *member});
  const auto last = static_cast<Index>(observations_.size() - 1);
  if (std::exchange(candidate.last_poor, last) == last) return;
  candidate.poor_count += observations_.back().count;
  candidate.level = std::max(candidate.level, observations_.back().share);
  crossed_.push_back({index, last});
}

// Gives each candidate its own values, in their order. All lie in the array that is returned, because a large job has a
// hundred thousand candidates at each look, and an array for each would be slow to allocate.
std::vector<std::uint32_t> Search::hand_out(const std::vector<Entry>& entries,
                                            std::span<std::uint32_t> Candidate::*list) {
  std::vector<Index> next(candidates_.size());
  for (const Entry& entry : entries) ++next[entry.candidate];
  std::vector<std::uint32_t> values(entries.size());
  Index first = 0;
  for (Index index = 0; index < candidates_.size(); ++index) {
    candidates_[index].*list = std::span(values).subspan(first, next[index]);
    first += std::exchange(next[index], first);
  }
  for (const Entry& entry : entries) values[next[entry.candidate]++] = entry.value;
  return values;
}

Search::Candidate* Search::find(PartId part) {
  if (part.kind >= places_.size() || part.index >= places_[part.kind].size()) return nullptr;
  const Index place = places_[part.kind][part.index];
  return place == 0 ? nullptr : &candidates_[place - 1];
}

void Search::add_good(PartId part, double count, bool retest) {
  Candidate* candidate = find(part);
  if (candidate == nullptr) return;
  candidate->good_count += count;
  candidate->good_retest |= retest && count > 0;
}

void Search::add_bound(PartId part, double share) {
  if (Candidate* candidate = find(part)) candidate->level = std::max(candidate->level, std::min(share, 1.0));
}

// Dips last for a time, however many measurements are made meanwhile.
double Search::independence(const Observation& observation, const Observation* before) const {
  constexpr double clock_step_s = 1e-3;
  if (before == nullptr || !observation.may_be_a_dip) return 1;
  return std::min((observation.at_s - before->at_s + clock_step_s) / policy_.dip_length_s, 1.0);
}

// What the good observations cost a part, and whether they leave it possible. One that spoils only some flows is
// dropped once a retest has found none of them.
void Search::weigh(Candidate& part) const {
  // Most sets have too few members even with their repeats, and need no sorting.
  if (part.members.size() < part.traits.least_members) return;
  std::sort(part.members.begin(), part.members.end());
  part.members = {part.members.begin(), std::unique(part.members.begin(), part.members.end())};
  if (part.members.size() < part.traits.least_members) return;
  std::sort(part.poor.begin(), part.poor.end(), [&](Index a, Index b) {
    return std::pair(observations_[a].at_s, a) < std::pair(observations_[b].at_s, b);
  });
  double evidence = 0;
  bool poor_retest = false;
  const Observation* latest = nullptr;
  for (const Index index : part.poor) {
    const Observation& each = observations_[index];
    evidence += each.surprise * independence(each, latest);
    poor_retest |= each.retest;
    latest = &each;
  }
  if (part.traits.least_hit_share == 1) {
    part.good_cost = good_result_evidence * part.good_count;
    // One good member shows that the fault is not the whole set's, and a fault that comes and goes shows most of the
    // time.
    const bool is_cleared =
        part.good_count >= 2 && (part.traits.least_members > 1 || 4 * part.good_count > part.poor_count);
    part.possible = !is_cleared && evidence > part.good_cost;
    return;
  }
  const double hit_share = part.poor_count / (part.poor_count + part.good_count);
  part.hit_cost = -std::log(hit_share);
  part.good_cost = part.good_count > 0 ? -part.good_count * std::log(1 - hit_share) : 0;
  part.possible =
      hit_share >= part.traits.least_hit_share && ((poor_retest && part.poor.size() > 1) || !part.good_retest);
}

// The surprise that remains if the part is bad. A result far under the part's best has had a dip on top.
double Search::left_unexplained(const Observation& observation, const Candidate& part) const {
  if (observation.share >= part.level * observation.tolerance) return part.hit_cost * observation.count;
  const double depth =
      observation.share > 0 ? std::log(observation.share / part.level) / std::log(observation.share) : 1;
  return part.hit_cost * observation.count + observation.surprise * depth;
}

// Beyond what the other chosen parts explain.
double Search::gain_on(Index observation, const Candidate& part) const {
  const Observation& seen = observations_[observation];
  if (is_ignored(observation)) return 0;
  double left = seen.surprise;
  for (Index place = first_crossed_[observation]; place < first_crossed_[observation + 1]; ++place) {
    const Candidate& other = candidates_[crossed_[place].candidate];
    if (other.chosen && &other != &part) left = std::min(left, left_unexplained(seen, other));
  }
  return std::max(left - left_unexplained(seen, part), 0.0);
}

// Where poor flows are left out, so are the good flows that went with them.
double Search::good_cost(const Candidate& part, double counted) {
  return part.good_cost * (part.traits.least_hit_share < 1 ? counted / part.poor_count : 1);
}

double Search::gain(const Candidate& part) const {
  double sum = 0;
  double counted = 0;
  for (const Index observation : part.poor) {
    sum += gain_on(observation, part);
    if (!is_ignored(observation)) counted += observations_[observation].count;
  }
  return sum - good_cost(part, counted);
}

// A part that only adds to what others explain must be worth its rarity.
bool Search::is_needed(Index part, double gained) const {
  const auto is_only_its_own = [&](Index observation) {
    return std::none_of(crossed_.begin() + first_crossed_[observation],
                        crossed_.begin() + first_crossed_[observation + 1],
                        [&](Entry other) { return other.candidate != part && candidates_[other.candidate].chosen; });
  };
  const Candidate& own = candidates_[part];
  return gained > least_gain &&
         (gained > own.traits.rarity || std::any_of(own.poor.begin(), own.poor.end(), is_only_its_own));
}

// Adds the part that raises the likelihood most, until none does, and gives the whole rise. A part's gain only falls as
// others are chosen, so it is worked out again only when the part comes to the top.
double Search::choose_among(const std::vector<Index>& parts, std::vector<Index>& chosen) {
  std::priority_queue<std::pair<double, int>> queue;
  const auto offer = [&](Index index, double gained) {
    if (gained > least_gain) queue.emplace(gained - candidates_[index].traits.rarity, -static_cast<int>(index));
  };
  for (const Index index : parts) offer(index, gain(candidates_[index]));
  double rise = 0;
  while (!queue.empty()) {
    const auto [offered, negated] = queue.top();
    queue.pop();
    Candidate& part = candidates_[-negated];
    const double gained = gain(part);
    if (!is_needed(-negated, gained)) continue;
    if (gained - part.traits.rarity < offered - least_gain) {
      offer(-negated, gained);
      continue;
    }
    part.chosen = true;
    chosen.push_back(-negated);
    rise += offered;
  }
  return rise;
}

// Gives the margin by which the part beats its alternatives, and leaves the choice as it was.
double Search::best_without(Candidate& part, std::vector<Index>& alternatives, bool with_inner_parts) {
  const bool is_a_doubtful_set =
      part.traits.least_members > 1 && part.traits.least_hit_share == 1 && part.good_count > 0;
  std::vector<Index> others;
  for (const Index observation : part.poor) {
    for (Index place = first_crossed_[observation]; place < first_crossed_[observation + 1]; ++place) {
      const Candidate& other = candidates_[crossed_[place].candidate];
      const bool nested = other.traits.family == part.traits.family && other.traits.size != part.traits.size;
      const bool competes = !nested || is_a_doubtful_set || (with_inner_parts && lies_within(other, part));
      if (other.possible && !other.chosen && competes) others.push_back(crossed_[place].candidate);
    }
  }
  std::sort(others.begin(), others.end());
  others.erase(std::unique(others.begin(), others.end()), others.end());
  const double own = gain(part) - part.traits.rarity;
  part.chosen = false;
  const double theirs = choose_among(others, alternatives);
  for (const Index index : alternatives) candidates_[index].chosen = false;
  part.chosen = true;
  return own - theirs;
}

// A good NIC between two bad ones may have been chosen before them.
bool Search::drop_needless(std::vector<Index>& chosen) {
  return std::erase_if(chosen, [&](Index index) {
           return !(candidates_[index].chosen = is_needed(index, gain(candidates_[index])));
         }) > 0;
}

// A part that is dropped may have hidden a smaller fault, so the others are offered again.
void Search::choose_all(std::vector<Index>& chosen) {
  constexpr int most_tries = 3;
  for (int tries = 0; tries < most_tries; ++tries) {
    std::vector<Index> open;
    for (Index index = 0; index < candidates_.size(); ++index) {
      if (candidates_[index].possible && !candidates_[index].chosen) open.push_back(index);
    }
    choose_among(open, chosen);
    if (!drop_needless(chosen)) return;
  }
}

// The part that explained most by itself may do worse than a few others together. A set that is left with one member's
// results gives way to that member.
bool Search::swap_for_better(std::vector<Index>& chosen) {
  bool swapped = false;
  for (const Index index : std::vector(chosen)) {
    std::vector<Index> others;
    const double margin = best_without(candidates_[index], others, true);
    const auto inner = std::count_if(others.begin(), others.end(),
                                     [&](Index other) { return lies_within(candidates_[other], candidates_[index]); });
    if (others.empty() || inner > 1 || margin > (inner == 1 ? least_gain : -least_gain)) continue;
    candidates_[index].chosen = false;
    for (const Index other : others) candidates_[other].chosen = true;
    chosen.insert(chosen.end(), others.begin(), others.end());
    swapped = true;
  }
  std::erase_if(chosen, [&](Index index) { return !candidates_[index].chosen; });
  return swapped;
}

// Proof takes two attempts, of which one was made for the purpose. Dips come and go at many depths, so what luck must
// account for is that the part never did better than its best.
Suspect Search::describe(Candidate& part) {
  Suspect suspect{.part = part.id,
                  .members = {part.members.begin(), part.members.end()},
                  .first_s = INFINITY,
                  .last_s = -INFINITY,
                  .has_good_results = part.good_count >= 1};
  double evidence = 0;
  double counted = 0;
  double dips = 0;
  std::uint32_t attempts = 0;
  const Observation* example = nullptr;
  const Observation* latest = nullptr;
  const Observation* mildest = nullptr;
  std::array<std::optional<std::uint32_t>, 2> last_attempts;  // without a rival, and with one
  for (const Index index : part.poor) {
    const Observation& each = observations_[index];
    const double gained = gain_on(index, part);
    if (gained <= 0) continue;
    suspect.sources.push_back(each.source);
    suspect.first_s = std::min(suspect.first_s, each.at_s);
    suspect.last_s = std::max(suspect.last_s, each.at_s);
    const bool is_new = std::exchange(last_attempts[each.rival ? 1 : 0], each.attempt) != each.attempt;
    (each.rival ? suspect.excused_retests : suspect.failed_retests) += each.retest && is_new ? 1 : 0;
    if (example == nullptr || std::pair(!each.rival, each.share) >= std::pair(!example->rival, example->share))
      example = &each;
    if (each.rival) {
      suspect.rival = each.rival;
      continue;
    }
    if (each.may_be_a_dip) {
      dips += independence(each, latest) * gained / each.surprise;
    } else {
      evidence += gained;
    }
    if (each.may_be_a_dip && (mildest == nullptr || each.share > mildest->share)) mildest = &each;
    attempts += is_new ? 1 : 0;
    counted += each.count;
    latest = &each;
  }
  suspect.example = example != nullptr ? example->source : 0;
  if (attempts > 0 && suspect.excused_retests == 0) suspect.rival.reset();
  if (mildest != nullptr) evidence += dips * mildest->surprise;
  evidence -= good_cost(part, counted);
  suspect.proved = attempts > 1 && suspect.failed_retests > 0 && is_beyond_luck(evidence, chances_, policy_);

  std::vector<Index> alternatives;
  ignores_rivals_ = suspect.proved;
  suspect.margin = best_without(part, alternatives, false);
  ignores_rivals_ = false;
  suspect.distinct = alternatives.empty() || is_beyond_luck(suspect.margin, 1, policy_);
  for (const Index index : alternatives) suspect.alternatives.push_back(candidates_[index].id);
  return suspect;
}

std::vector<Suspect> Search::explain() {
  constexpr int most_swaps = 4;
  first_crossed_.push_back(crossed_.size());
  const std::vector poor = hand_out(crossed_, &Candidate::poor);
  const std::vector members = hand_out(members_, &Candidate::members);
  for (Candidate& candidate : candidates_) weigh(candidate);
  std::vector<Index> chosen;
  choose_all(chosen);
  for (int swaps = 0; swaps < most_swaps && swap_for_better(chosen); ++swaps) choose_all(chosen);
  const auto rank = [&](Index index) {
    const Candidate& part = candidates_[index];
    return std::tuple(part.traits.family, -part.traits.size, part.id);
  };
  std::sort(chosen.begin(), chosen.end(), [&](Index a, Index b) { return rank(a) < rank(b); });
  std::vector<Suspect> suspects;
  suspects.reserve(chosen.size());
  for (const Index index : chosen) suspects.push_back(describe(candidates_[index]));
  return suspects;
}

}  // namespace rdma_probe::judge
