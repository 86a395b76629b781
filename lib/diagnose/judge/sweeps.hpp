#pragma once

#include <map>
#include <vector>

#include "fabric/fabric.hpp"

// The flows between two NICs have both NICs in common, so what sets one apart from the others is its path.
namespace rdma_probe::judge {

enum class FlowState : std::uint8_t {
  opened,   // it was never loaded
  good,     // it did as well as the others
  suspect,  // it did worse
  unclear,  // it did worse only once, or in its retests so did the others
};

struct SweptFlow {
  std::uint16_t label = 0;
  FlowState state = FlowState::opened;
  std::uint16_t good_bursts = 0;
  float first_share = 1;  // of what the others reached, when it became a suspect; a burst with losses counts half
  // The rest is about its retests.
  std::uint8_t retests = 0;
  bool ever_opened = false;
  bool ever_loaded = false;  // a burst of full-size packets got through
  bool proved = false;
  double chance = 1;              // that a flow like the others would have done so badly
  double chance_alone = 1;        // the same, from the retests during which nothing else of ours was under way
  std::uint32_t last_retest = 0;  // a trial, of which it is the first flow
};

// Over TCP a flow is the same only with the same listener.
struct FlowGroup {
  fabric::Link link;  // as it was swept
  bool client_listens = false;
  std::uint16_t listener_port = 0;
  std::vector<SweptFlow> flows;
};

struct SweptLink {
  std::vector<FlowGroup> groups;
  std::uint32_t sweeps = 0;  // that were to load flows, failed ones too
  std::uint32_t retests = 0;
  std::uint32_t dead_sweeps = 0;  // in which no flow opened
  std::uint32_t last_sweep = 0;   // a trial
  std::uint32_t loaded_flows = 0;
  bool late = false;  // it was swept for a poor result
};

// What the sweeps have shown so far.
class Sweeps {
 public:
  Sweeps(const fabric::Fabric& fabric, const RunRecord& evidence);
  // Every trial, in order.
  void add(std::uint32_t index, const fabric::Link& link);

  const std::map<std::uint64_t, SweptLink>& links() const { return links_; }
  const SweptLink* find(const fabric::Link& link) const;
  // Whether the NIC's flows have labels, so that they can be repeated.
  bool labelled(PortId port) const { return labelled_[port]; }
  // Whether a flow of the rail has been proved to be worse than its like.
  bool has_bad_path(std::uint32_t rail) const { return has_bad_path_[rail]; }
  bool has_bad_path() const {
    return std::find(has_bad_path_.begin(), has_bad_path_.end(), true) != has_bad_path_.end();
  }
  // Whether that was by lost packets, which a single burst can escape.
  bool has_fitful_path(std::uint32_t rail) const { return has_fitful_path_[rail]; }
  // Sweeps since the measurements began.
  std::uint32_t late_sweeps(std::uint32_t rail) const { return late_sweeps_[rail]; }
  // Once a rail is known to have a bad path, less is needed to count another flow with it.
  bool is_bad(const FlowGroup& group, const SweptFlow& flow) const;
  // Whether it needs only a retest by itself to be proved bad.
  bool is_beyond_luck(const SweptFlow& flow) const;
  // Whether all the flows of a measurement are known to be good.
  bool on_good_flows(const Trial& trial, const fabric::Link& link) const;

 private:
  void add_sweep(const Outcome& outcome, FlowGroup& group, SweptLink& swept) const;
  void add_retest(std::uint32_t index, FlowGroup& group, SweptFlow& suspect);

  const fabric::Fabric& fabric_;
  const RunRecord& evidence_;
  std::map<std::uint64_t, SweptLink> links_;
  std::vector<bool> labelled_;
  std::vector<bool> has_bad_path_;
  std::vector<bool> has_fitful_path_;
  std::vector<std::uint32_t> late_sweeps_;
  std::uint32_t retested_flows_ = 0;
  bool measuring_ = false;
};

// What the better bursts of a sweep reached. A burst can only be held back, so this is near the best.
double reference_gbps(const Outcome& sweep);

}  // namespace rdma_probe::judge
