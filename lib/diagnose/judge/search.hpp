#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "model/finding.hpp"
#include "model/policy.hpp"

// An observation is no better than the worst part that it crosses. So a poor one speaks against all of them, a good one
// speaks for each, and the search finds the few bad parts that make the whole most likely. Evidence is counted in nats:
// the logarithm of how much likelier something is.
namespace rdma_probe::judge {

// No single result is taken to be rarer than one in ten thousand.
double surprise_of(double chance);
// Whether so much evidence rules out bad luck, in a run that gave luck so many chances.
bool is_beyond_luck(double evidence, double chances, const Policy& policy);

// The caller numbers its parts from 0 within each kind.
struct PartId {
  std::uint8_t kind = 0;
  std::uint32_t index = 0;

  friend auto operator<=>(const PartId&, const PartId&) = default;
};

struct PartTraits {
  double rarity = 3;  // the evidence that it takes to make up for one more cause
  // Of what crosses it, the least that it spoils. Under 1, good results make it less likely, but never clear it.
  double least_hit_share = 1;
  std::uint32_t least_members = 0;  // so many must have done badly before it is considered
  // Parts of one family lie within each other, so those of another size do not count against naming one.
  std::uint8_t family = 0;
  std::uint8_t size = 0;
};

// A poor one. Good ones are only counted.
struct Observation {
  std::uint32_t source = 0;   // for the caller to find it by
  std::uint32_t attempt = 0;  // equal for those of one measurement
  double surprise = 0;        // if every part is good
  double count = 1;           // of like ones, which it stands for
  double share = 0;           // of its baseline; 0 where there are no degrees
  double tolerance = 1;       // a part accounts for it in full if it comes within this share of the part's best
  double at_s = 0;
  bool may_be_a_dip = false;  // so it adds little to one just before it
  bool retest = false;
  std::optional<Cause> rival;  // something else that may explain it: it then raises a suspicion, but proves nothing
};

// A part of the best explanation.
struct Suspect {
  PartId part;
  std::vector<std::uint32_t> sources;  // of the observations that nothing else accounts for
  std::vector<std::uint32_t> members;  // that did badly, whatever else accounts for that
  std::uint32_t example = 0;           // the best of them, and one without a rival if there is any
  std::uint32_t failed_retests = 0;
  std::uint32_t excused_retests = 0;
  std::optional<Cause> rival;  // if it stands: for a retest, or for all of them
  double first_s = 0;
  double last_s = 0;
  bool has_good_results = false;
  bool proved = false;               // it is not luck
  std::vector<PartId> alternatives;  // the best explanation without it
  double margin = 0;                 // by which it beats that
  bool distinct = false;             // that margin is enough to name it

  // A rival does not excuse the retests that it did not meet, and more than one of those is no mere dip.
  bool is_excused() const { return rival && failed_retests < 2; }
};

// The count of a good result that no bad part can give.
inline constexpr double beyond_luck_count = 1e6;

class Search {
 public:
  Search(const Policy& policy, double chances) : policy_(policy), chances_(chances) {}

  // First come the poor observations, each followed by the parts that it crosses.
  void add_poor(const Observation& observation);
  void crosses(PartId part, const PartTraits& traits, std::optional<std::uint32_t> member = {});
  // Then the others. A count of 1 is a result that a bad part seldom gives.
  void add_good(PartId part, double count, bool retest = false);
  // A result that is not good, but shows that the part can do this much.
  void add_bound(PartId part, double share);

  // The larger parts come first.
  std::vector<Suspect> explain();

 private:
  using Index = std::uint32_t;
  struct Candidate {
    PartId id;
    PartTraits traits;
    std::span<Index> poor;  // these two only during explain()
    std::span<std::uint32_t> members;
    Index last_poor = UINT32_MAX;
    double level = 0;  // the best share that it has let through
    double poor_count = 0;
    double good_count = 0;
    bool good_retest = false;
    double hit_cost = 0;   // for each poor observation that it is to explain
    double good_cost = 0;  // for all the good ones together
    bool possible = false;
    bool chosen = false;
  };

  // Of a candidate: a poor observation that crosses it, or one of its members.
  struct Entry {
    Index candidate = 0;
    std::uint32_t value = 0;
  };

  Candidate* find(PartId part);
  std::vector<std::uint32_t> hand_out(const std::vector<Entry>& entries, std::span<std::uint32_t> Candidate::*list);
  void weigh(Candidate& part) const;
  double independence(const Observation& observation, const Observation* before) const;
  double left_unexplained(const Observation& observation, const Candidate& part) const;
  double gain_on(Index observation, const Candidate& part) const;
  bool is_ignored(Index observation) const { return ignores_rivals_ && observations_[observation].rival; }
  static double good_cost(const Candidate& part, double counted);
  double gain(const Candidate& part) const;
  bool is_needed(Index part, double gained) const;
  double choose_among(const std::vector<Index>& parts, std::vector<Index>& chosen);
  // Of two parts that one observation crosses.
  static bool lies_within(const Candidate& part, const Candidate& other) {
    return part.traits.family == other.traits.family && part.traits.size < other.traits.size;
  }
  double best_without(Candidate& part, std::vector<Index>& alternatives, bool with_inner_parts);
  bool drop_needless(std::vector<Index>& chosen);
  void choose_all(std::vector<Index>& chosen);
  bool swap_for_better(std::vector<Index>& chosen);
  Suspect describe(Candidate& part);

  const Policy& policy_;
  double chances_;
  bool ignores_rivals_ = false;  // and so gains nothing on what they may explain
  std::vector<Observation> observations_;
  std::vector<Entry> crossed_;  // the candidates of each observation, one after another
  std::vector<Entry> members_;
  std::vector<Index> first_crossed_;        // per observation
  std::vector<Candidate> candidates_;       // the parts that a poor observation crosses
  std::vector<std::vector<Index>> places_;  // by kind and index: a candidate's index plus one
};

}  // namespace rdma_probe::judge
