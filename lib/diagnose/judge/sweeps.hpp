#pragma once

#include <unordered_map>
#include <vector>

#include "judge/leaves.hpp"

// The flows between two NICs have both NICs in common, so what sets one apart from the others is its path.
namespace rdma_probe::judge {

enum class Symptom : std::uint8_t {
  silent,    // it never opened
  stalled,   // it opened, but passed no full-size packet
  degraded,  // it was slow or lost packets
};
inline constexpr std::array all_symptoms{Symptom::silent, Symptom::stalled, Symptom::degraded};

struct SweptFlow {
  enum class State : std::uint8_t { opened, good, unclear, poor };
  State state = State::opened;
  Symptom symptom = Symptom::degraded;
  float surprise = 0;
};

// Each flow of one sweep, held against the others.
struct SweepResult {
  std::uint32_t trial = 0;
  Link link;
  bool repeats = false;  // a retest of a link that had poor flows
  std::vector<SweptFlow> flows;
  std::array<std::uint16_t, 3> free_of{};  // by symptom, how many flows showed that they do not have it
  std::uint16_t poor_count = 0;
  bool tells_flows_apart = true;
  bool loses_on_all_flows = false;  // but for those that luck may have spared
  bool busy = false;                // other traffic used one of its ports, and may have met some flows and not others
  std::uint16_t loaded_count = 0;
  double silence_chance = 0;  // that a flow's first packet is lost, going by the bursts
  double reference_gbps = 0;  // a burst can only be held back, so this is near the best
  double usual_delay_us = 0;
  double longest_delay_us = 0;
};

class Sweeps {
 public:
  explicit Sweeps(const RunRecord& evidence) : evidence_(evidence) {}
  void add(std::uint32_t trial, const Link& link, bool nics_lose_nothing);
  // Both NICs have now run without loss, so what the link's sweeps lost was not their doing.
  void clear_nics(const Link& link);

  const std::vector<SweepResult>& all() const { return all_; }
  // Indexes into those.
  const std::vector<std::uint32_t>& of(const Link& link) const;
  // Whether all the streams of a measurement took paths that a sweep found good. Only TCP's ports are sure to keep
  // their path: switches may also choose by a queue pair's number, and drivers may ignore its label.
  bool on_good_flows(const Trial& trial, const Link& link) const;

 private:
  void grade_link(const std::vector<std::uint32_t>& sweeps, bool nics_lose_nothing);

  const RunRecord& evidence_;
  std::vector<SweepResult> all_;
  std::unordered_map<std::uint64_t, std::vector<std::uint32_t>> by_link_;
};

}  // namespace rdma_probe::judge
