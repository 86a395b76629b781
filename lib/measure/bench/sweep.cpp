#include "bench/sweep.hpp"

namespace rdma_probe::bench {
namespace {

// So many good flows are enough for any retest, and for the streams of a measurement.
constexpr std::size_t fewest_good_flows = 8;
// On slow links the sweep stops after about so long, and the report says how many flows it loaded.
constexpr double longest_turn_s = 0.4;
// But not before so many, which miss one of four paths once in a thousand sweeps.
constexpr std::size_t fewest_flows_in_time = 24;
constexpr std::size_t enough_bad_flows = 4;
// Of the best burst.
constexpr double doubtful_share = 0.6;

bool has_seen_enough(const End& end) {
  std::vector<double> rates;
  for (const FlowResult& flow : end.outcome.flow_results) {
    if (!flow.bursts.empty()) rates.push_back(flow.bursts.front().gbps);
  }
  const double best_gbps = *std::max_element(rates.begin(), rates.end());
  if (best_gbps == 0) return rates.size() >= fewest_good_flows;
  const auto count_from = [&](double share) {
    return static_cast<std::size_t>(
        std::count_if(rates.begin(), rates.end(), [&](double gbps) { return gbps >= share * best_gbps; }));
  };
  // Flows that collide with those of other NICs get a half or a third, so only a worse one is taken for bad.
  const std::size_t good = count_from(0.25);
  const double burst_s = static_cast<double>(end.spec.size_bytes) * 8 / (best_gbps * 1e9);
  const bool out_of_time = good >= fewest_flows_in_time && static_cast<double>(good) * burst_s >= longest_turn_s;
  return out_of_time || (good >= fewest_good_flows && rates.size() - good >= enough_bad_flows);
}

}  // namespace

BurstLimits burst_limits(const End& end, Duration least) {
  return end.sweep.traces ? BurstLimits{4 * least, end.spec.patience}
                          : BurstLimits{least, from_seconds(end.settings.timeout_s / 2)};
}

void list_flows(const End& end, const std::function<bool(std::size_t)>& opened) {
  const std::vector<std::uint16_t>& labels = end.outcome.flows.labels;
  for (std::size_t flow = 0; flow < labels.size(); ++flow)
    end.outcome.flow_results.push_back({labels[flow], opened(flow)});
}

std::vector<std::size_t> flows_to_repeat(const std::vector<FlowResult>& flows) {
  std::vector<std::pair<double, std::size_t>> loaded;
  for (std::size_t index = 0; index < flows.size(); ++index) {
    const std::vector<Burst>& bursts = flows[index].bursts;
    if (bursts.size() != 1 || bursts.front().gbps == 0) continue;
    loaded.emplace_back(bursts.front().gbps / (bursts.front().resent_packets > 0 ? 2 : 1), index);
  }
  std::sort(loaded.begin(), loaded.end());
  std::vector<std::size_t> worst;
  for (const auto& [gbps, index] : loaded) {
    if (worst.size() < enough_bad_flows && gbps < doubtful_share * loaded.back().first) worst.push_back(index);
  }
  return worst;
}

void load_flows(const End& end, const std::function<Burst(std::size_t)>& burst) {
  std::vector<FlowResult>& flows = end.outcome.flow_results;
  const auto load = [&](std::size_t index) {
    std::vector<Burst>& bursts = flows[index].bursts;
    const bool stalled = !bursts.empty() && bursts.back().gbps == 0;
    if (!flows[index].opened || stalled || end.rendezvous.deadline().expired()) return false;
    bursts.push_back(burst(index));
    return true;
  };
  for (std::size_t turn = 0; turn < end.sweep.turns; ++turn) {
    for (std::size_t index = 0; index < flows.size(); ++index) {
      if (flows[index].bursts.size() == turn && load(index) && turn == 0 && has_seen_enough(end)) break;
    }
  }
  const std::vector<std::size_t> doubtful = flows_to_repeat(flows);
  for (int turn = 0; turn < 2; ++turn) std::for_each(doubtful.begin(), doubtful.end(), load);
}

}  // namespace rdma_probe::bench
