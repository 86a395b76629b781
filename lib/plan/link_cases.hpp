#pragma once

#include <optional>
#include <vector>

#include "plan/suspects.hpp"

namespace rdma_probe::plan {

// Poor scores that no NIC accounts for: both ends have been cleared, or there is no third NIC to tell them apart.
class LinkCases {
 public:
  LinkCases(RunState& run, const Series& series, const Suspects& suspects);

  // The cases to retest next. Few at first, and none once the scan's own congestion is seen to explain them.
  std::vector<Retest> wanted() const;
  void record(const Retest& retest, std::optional<std::uint32_t> observation);
  // After the suspects have been reported.
  void report(const Odds& odds) const;

 private:
  enum class State : std::uint8_t { open, confirmed, passed, undecided };
  struct Case {
    std::uint32_t first = 0;
    std::vector<std::uint32_t> retests;
    State state = State::open;
  };

  bool ends_cleared(const Observation& seen) const;
  bool is_links_own(const Observation& seen) const;
  double floor_of(const Observation& seen) const { return series_.link_floor(seen, ends_cleared(seen)); }
  bool congested() const { return passed_ > std::max<std::size_t>(2, confirmed_); }
  std::optional<Fault> fault_of(const Case& entry, const Odds& odds) const;
  Fault confirmed_fault(const Case& entry, Fault fault, const Odds& odds) const;

  void blame_shared_ends(const std::vector<Fault>& faults) const;

  RunState& run_;
  const Fabric& fabric_;
  const Series& series_;
  const Suspects& suspects_;
  std::vector<Case> cases_;  // worst first
  std::vector<std::uint32_t> confirmed_at_leaf_;
  std::size_t confirmed_ = 0;
  std::size_t passed_ = 0;
};

}  // namespace rdma_probe::plan
