#pragma once

#include <array>
#include <unordered_map>

#include "model/run_record.hpp"
#include "timeline/flow_track.hpp"
#include "timeline/rate_bins.hpp"
#include "timeline/soak_totals.hpp"

namespace rdma_probe::timeline {

// Turns samples and news of ports into the evidence's timeline. It keeps every event, and of the samples only a
// bounded summary. Which part is to blame is the judge's question.
class Recorder {
 public:
  explicit Recorder(RunRecord& evidence);

  // Flows that ran at the same time. One NIC's flows must all come in one call.
  void add_flows(std::span<FlowTrack> tracks);
  void add_port_news(std::uint32_t node, const PortNews& news, double now_s);
  // From then on until `end_soak`, flows also count towards the soak's totals.
  void begin_soak(double start_s);
  void end_soak(double end_s);
  NicTotals& totals_of(NicRef nic) { return totals_[index_of(nic)]; }
  std::size_t event_count() const { return timeline_.events.size(); }
  // Closes what is still open and adds the series. In a soak, all times then count from the start of the load.
  void finish(double now_s);

 private:
  // What a NIC's flows in one direction have reached lately, had each had the NIC to itself.
  class History {
   public:
    void add(double gbps);
    double gbps() const;

   private:
    std::array<float, 3> latest_{};
    std::uint32_t count_ = 0;
  };
  // Of the flows of one call, in one direction of one NIC.
  struct Load {
    std::vector<const FlowTrack*> tracks;
    double gbps = 0;
    double usual_gbps = 0;
  };

  std::size_t index_of(NicRef nic) const { return first_nics_[nic.node] + nic.nic; }
  std::size_t sending_line(const FlowTrack& track) const { return 2 * index_of(track.from); }
  std::size_t receiving_line(const FlowTrack& track) const { return 2 * index_of(track.to) + 1; }
  PortName name_of(NicRef nic) const;
  Event& add_event(EventKind kind, NicRef nic, double at_s, double for_s);
  void add_flow_event(EventKind kind, FlowTrack& track, Slot first, Slot count, double share);
  void find_events(FlowTrack& track, double mean_gbps, double usual_gbps);
  void add_load(std::size_t line, Load& load);
  void add_errors(NicRef nic, const PortNews& news, double now_s);

  RunRecord& evidence_;
  Timeline& timeline_;
  std::vector<std::size_t> first_nics_;  // per node, and the count of all
  // A line is one direction of one NIC. These stay empty in a run that is not sampled.
  std::optional<RateBins> bins_;
  std::vector<History> histories_;
  std::vector<Load> loads_;
  std::vector<NicTotals> totals_;
  std::unordered_map<std::size_t, std::size_t> open_link_downs_;  // by NIC, into the events
  std::unordered_map<std::size_t, std::size_t> last_errors_;
  std::optional<double> soak_start_s_;
  bool soaking_ = false;
  Mean bisection_gbps_;
};

}  // namespace rdma_probe::timeline
