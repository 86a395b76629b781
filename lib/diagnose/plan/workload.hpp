#pragma once

#include <map>
#include <set>
#include <vector>

#include "fabric/fabric.hpp"
#include "model/conclusion.hpp"

namespace rdma_probe::plan {

using fabric::Fabric;
using fabric::Link;

// One kind of measurement that a link gets.
struct Step {
  Test test = Test::write_bw;
  std::uint64_t size_bytes = 0;
  Purpose purpose = Purpose::measure;
  bool headline = false;  // the one whose figure is judged

  friend bool operator==(const Step&, const Step&) = default;
};

// What to run on each link, given the settings and what its two NICs can do.
class Workload {
 public:
  explicit Workload(const Fabric& fabric);

  // Throws UsageError where the user asked for a test or size that the link cannot run.
  const std::vector<Step>& steps_of(const Link& link);
  // Of all the links asked about so far.
  const std::vector<Step>& distinct_steps() const { return distinct_steps_; }
  const std::set<Adaptation>& adaptations() const { return adaptations_; }

  Measurement measurement(const Link& link, const Step& step) const;
  bool is_quick(Purpose purpose) const;
  // It has the link's first test and size, for which it stands in the results if it fails.
  Measurement reach_check(const Link& link);
  // With more queue pairs and larger messages, where the user left those open and the expected rate can bear them.
  Measurement retest(const Link& link, const Measurement& like, double expected_gbps) const;

 private:
  NicAbilities shared_abilities(const Link& link) const;
  std::vector<Test> choose_tests(const Link& link, const NicAbilities& can);
  std::vector<std::uint64_t> choose_sizes(const Link& link, Test test, const NicAbilities& can);

  const Fabric& fabric_;
  std::set<Adaptation> adaptations_;
  std::vector<std::uint32_t> ability_class_;  // per port: equal for equal transports and abilities
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Step>> steps_;
  std::vector<Step> distinct_steps_;
};

}  // namespace rdma_probe::plan
