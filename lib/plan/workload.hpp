#pragma once

#include <map>
#include <vector>

#include "plan/fabric.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Below this one queue pair fills any link, and more of them only queue up until they time out.
inline constexpr double slow_link_gbps = 1;

// One kind of measurement that a link gets.
struct Step {
  Test test = Test::write_bw;
  std::uint64_t size_bytes = 0;
  Purpose purpose = Purpose::measure;
  bool headline = false;  // the one whose figure is judged: a test's largest size for bandwidth, smallest for latency

  friend bool operator==(const Step&, const Step&) = default;
};

// What to run on each link, given the settings and what its two NICs can do.
class Workload {
 public:
  Workload(const Fabric& fabric, Remarks& remarks);

  // Throws UsageError where the user asked for a test or size that the link cannot run.
  const std::vector<Step>& steps_of(const Link& link);
  // Of all the links asked about so far.
  const std::vector<Step>& distinct_steps() const { return distinct_steps_; }

  Measurement measurement(const Link& link, const Step& step) const;
  Measurement reach_check(const Link& link) const;
  // With more queue pairs and larger messages, where the user left those open and the expected rate can bear them.
  Measurement retest(const Link& link, const Step& step, double expected_gbps) const;

 private:
  NicAbilities shared_abilities(const Link& link) const;
  std::vector<Test> choose_tests(const Link& link, const NicAbilities& can);
  std::vector<std::uint64_t> choose_sizes(const Link& link, Test test, const NicAbilities& can);

  const Fabric& fabric_;
  Remarks& remarks_;
  std::vector<std::uint32_t> breed_of_;  // per port: equal for equal transports and abilities
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Step>> steps_;
  std::vector<Step> distinct_steps_;
};

}  // namespace rdma_probe::plan
