#pragma once

#include <unordered_map>

#include "judge/baselines.hpp"
#include "judge/noise.hpp"

namespace rdma_probe::judge {

// What the flows through one half of a NIC show, where any of them is poor.
struct HalfRecord {
  const Flow* example = nullptr;  // the best of its poor flows
  float best_poor = 0;
  std::vector<std::uint32_t> good_retests;  // trials
  std::uint16_t retests = 0;
  std::uint16_t failed_retests = 0;
  std::uint16_t excused_retests = 0;
  bool met_witness = false;
  bool all_excused = true;
  std::optional<Cause> rival;
  float first_s = INFINITY;
  float last_s = -INFINITY;
};

// Each flow of a series held against its baseline and the run's noise, with whatever else may explain it.
class Grades {
 public:
  Grades(const Draft& draft, const Series& series, const std::vector<Flow>& flows, bool compared, double bound);

  const Series& series;
  const std::vector<Flow>& flows;
  const Baselines baselines;
  // The rest is known only where this has any.
  const std::vector<const Flow*>& poor() const { return poor_; }

  double share(const Flow& flow) const { return grade_of(flow).share; }
  bool passes(const Flow& flow) const { return grade_of(flow).passes; }
  bool passes_as_link(const Flow& flow) const { return grade_of(flow).passes_as_link; }
  // Of one of its ends. A peer of a slower kind cannot show that.
  bool shows_good(const Flow& flow, HalfId half) const {
    return half == flow.from ? grade_of(flow).from_is_good : grade_of(flow).to_is_good;
  }
  // As the search counts good results.
  double good_count(const Flow& flow) const;
  const std::vector<double>& good_counts() const { return good_counts_; }  // per half
  double nic_limit(const Flow& flow) const;
  double link_limit(const Flow& flow) const;
  Link link_of(const Flow& flow) const { return series.link_of(flow.from, flow.to); }
  // Whether a named part between the two NICs explains it.
  bool took_a_bad_route(const Flow& flow) const;
  std::optional<Cause> rival_of(const Flow& flow) const;
  Observation observe(const Flow& flow) const;

  bool is_good(HalfId half) const { return first_good_[half] != UINT32_MAX; }
  bool ends_were_good(const Flow& flow) const {
    return std::max(first_good_[flow.from], first_good_[flow.to]) < flow.trial;
  }
  bool ends_are_good(const Flow& flow) const { return is_good(flow.from) && is_good(flow.to); }
  bool has_good_result(std::uint32_t path) const { return good_paths_[path]; }
  // The other half is good, or has at least done clearly better than this one ever did.
  bool is_witness(HalfId other, HalfId half) const;
  const std::vector<float>& standing() const { return standing_; }
  const std::unordered_map<HalfId, HalfRecord>& poor_halves() const { return poor_halves_; }

 private:
  struct Grade {
    float share = 0;
    bool passes = false;
    bool passes_as_link = false;
    bool from_is_good = false;
    bool to_is_good = false;
  };

  const Grade& grade_of(const Flow& flow) const { return grades_[&flow - flows.data()]; }
  Grade grade(const Flow& flow) const;
  static bool reaches(const Flow& flow, const Baseline& baseline, double limit);
  const Noise& noise_of(const Flow& flow) const { return noises_[baselines.pool_of(port_of(flow.from))]; }
  void find_good_parts();
  void measure_noise();
  void find_queues();
  void record_poor(const Flow& flow);
  bool waits_in_a_queue(const Flow& flow) const;

  const Draft& draft_;
  const Policy& policy_;
  std::vector<Noise> noises_;                  // per pool of peer groups
  std::vector<std::array<double, 2>> limits_;  // per pool: with several peers and precise figures, and otherwise
  std::vector<Grade> grades_;                  // per flow
  std::vector<const Flow*> poor_;
  std::vector<std::uint32_t> first_good_;  // per half, a trial
  std::vector<double> good_counts_;
  std::vector<float> standing_;
  std::vector<bool> good_paths_;
  std::unordered_map<HalfId, HalfRecord> poor_halves_;
  bool retests_are_held_back_ = false;
  double queue_limit_us_ = INFINITY;
};

}  // namespace rdma_probe::judge
