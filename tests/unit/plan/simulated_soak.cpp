// The simulated fabric under a soak's load. The real recorder gets the samples that agents would send.

#include "simulated_fabric.hpp"

namespace rdma_probe::plan {
namespace {

void spoil(timeline::FlowTrack& track, const SimulatedOutage& outage) {
  if (track.from != outage.nic && (outage.sending_only || track.to != outage.nic)) return;
  const timeline::Slot end = std::min(track.end(), timeline::slot_at(outage.at_s + outage.for_s));
  for (timeline::Slot slot = std::max(track.first + 1, timeline::slot_at(outage.at_s)); slot < end; ++slot)
    track.gbps[slot - track.first] *= static_cast<float>(outage.share);
}

}  // namespace

std::vector<Trial> SimulatedFabric::soak(const SoakPlan& plan, timeline::Recorder& recorder) {
  constexpr std::size_t noise_places = 4096;
  const double turn_s = plan.duration_s() / plan.turns();
  std::vector<float> factors(noise_places + timeline::slot_at(turn_s) + 1);
  for (float& factor : factors) factor = static_cast<float>(std::max(0.0, 1 + 3 * noise * gaussian()));
  std::vector<Trial> trials;
  std::vector<timeline::FlowTrack> tracks;
  recorder.begin_soak(0);
  for (std::uint32_t turn = 0; turn < plan.turns(); ++turn) {
    const std::vector<SoakFlow> flows = plan.flows_of(turn, [](std::uint32_t) { return false; });
    const timeline::Slot first = timeline::slot_at(turn * turn_s);
    tracks.resize(flows.size());
    for (std::size_t index = 0; index < flows.size(); ++index) {
      const SoakFlow& flow = flows[index];
      timeline::FlowTrack& track = tracks[index];
      track = {flow.load.client,
               flow.load.server,
               flow.sender_flows,
               flow.receiver_flows,
               false,
               flow.crosses_halves,
               false,
               false,
               first,
               std::move(track.gbps),
               flow.load.size_bytes};
      const auto gbps = static_cast<float>(std::min(capacity_gbps(track.from, true) / flow.sender_flows,
                                                    capacity_gbps(track.to, false) / flow.receiver_flows));
      const auto noise_begin = factors.begin() + random_() % noise_places;
      track.gbps.assign(noise_begin, noise_begin + (timeline::slot_at((turn + 1) * turn_s) - first));
      for (float& sample : track.gbps) sample *= gbps;
      track.gbps.front() = timeline::unobserved;
    }
    for (const SimulatedOutage& outage : outages) {
      if (outage.at_s >= (turn + 1) * turn_s || outage.at_s + outage.for_s <= turn * turn_s) continue;
      for (timeline::FlowTrack& track : tracks) spoil(track, outage);
      if (!outage.link_down || outage.at_s < turn * turn_s) continue;
      recorder.add_port_news(outage.nic.node, {outage.nic.nic, sample_s, true, true}, outage.at_s + sample_s / 2);
      recorder.add_port_news(outage.nic.node, {outage.nic.nic, sample_s}, outage.at_s + outage.for_s + sample_s / 2);
    }
    recorder.add_flows(tracks);
    for (std::size_t index = 0; turn + 2 >= plan.turns() && index < flows.size(); ++index) {
      if (!tracks[index].had_event) trials.push_back({flows[index].load, alone(flows[index].load, false)});
    }
  }
  recorder.end_soak(plan.duration_s());
  return trials;
}

}  // namespace rdma_probe::plan
