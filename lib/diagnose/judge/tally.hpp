#pragma once

#include <utility>

#include "judge/diagnosis.hpp"

namespace rdma_probe::judge {

// What the flows through one part show.
struct Tally {
  const Flow* example = nullptr;  // the best of the poor flows that count against it, or else any poor one
  float best = 0;                 // of all its flows, as a share of the baseline
  float best_poor = 0;
  std::uint32_t good = 0;
  std::uint32_t poor = 0;  // that count against it
  std::uint32_t last_failed_round = UINT32_MAX;
  PortId peer = no_port;  // in a poor flow
  std::uint16_t retests = 0;
  std::uint8_t failed_retests = 0;
  std::uint8_t excused_retests = 0;
  bool several_peers = false;
  bool clearly_good = false;  // a flow came nearer to the baseline than to the limit
  bool bad = false;
  Cause excuse = Cause::unconfirmed;

  bool suspect() const { return example != nullptr && good == 0; }
  // One good flow among poor ones may be luck.
  bool cleared() const { return example == nullptr || good > 1 || (good == 1 && poor <= (clearly_good ? 1U : 0U)); }

  void count(const Flow& flow, double share, double limit, bool passes) {
    best = std::max(best, static_cast<float>(share));
    good += passes ? 1 : 0;
    clearly_good |= passes && 2 * share >= 1 + limit;
    retests += flow.retest ? 1 : 0;
  }
  // Flows of one round may have met one dip, so they count as one retest.
  void count_against(const Flow& flow, double share) {
    if (poor++ == 0 || share >= best_poor) example = &flow, best_poor = static_cast<float>(share);
    if (flow.retest && std::exchange(last_failed_round, flow.round) != flow.round) ++failed_retests;
  }
  void count_excuse(const Flow& flow, Cause cause) {
    if (example == nullptr) example = &flow;
    excuse = cause;
    excused_retests += flow.retest ? 1 : 0;
  }
};

// A tally for each direction of the links that have a poor flow. The others, which are most, all read as empty.
class PathTallies {
 public:
  explicit PathTallies(std::size_t link_count) : places_(link_count), tallies_(2) {}

  void add_link_of(std::uint32_t path) {
    if (has(path)) return;
    places_[path / 2] = tallies_.size();
    tallies_.resize(tallies_.size() + 2);
  }
  bool has(std::uint32_t path) const { return places_[path / 2] != 0; }
  Tally& operator[](std::uint32_t path) { return tallies_[places_[path / 2] + path % 2]; }
  const Tally& operator[](std::uint32_t path) const { return tallies_[places_[path / 2] + path % 2]; }

 private:
  std::vector<std::uint32_t> places_;
  std::vector<Tally> tallies_;
};

}  // namespace rdma_probe::judge
