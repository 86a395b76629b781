#include "bench/sweep.hpp"

#include <numeric>

namespace rdma_probe::bench {
namespace {

// On slow links the sweep stops early, and the report says how many flows it loaded. So many flows miss one of four
// paths once in a thousand sweeps.
constexpr std::size_t fewest_flows_in_time = 24;
constexpr double usual_limit_s = 0.4;
constexpr double last_limit_s = 2;
constexpr std::size_t fewest_good_flows = 8;
// A bad flow takes long. A first sweep need only find some, and a retest enough for their traces to agree.
constexpr std::size_t enough_bad_flows = 2;
constexpr std::size_t enough_bad_flows_to_trace = 6;
constexpr std::size_t most_traced_bad_flows = 12;
constexpr std::size_t most_traced_flows = 32;
constexpr int most_turns = 4;
// Of the best burst. Flows that meet those of other NICs get a half or a third, so only a worse one is taken for bad.
constexpr double doubtful_share = 0.6;
constexpr double bad_share = 0.25;

// A burst that lost packets counts half.
double worth_gbps(const Burst& burst) { return burst.gbps / (burst.resent_packets > 0 ? 2 : 1); }
double last_worth_gbps(const FlowResult& flow) { return flow.bursts.empty() ? 0 : worth_gbps(flow.bursts.back()); }

double best_gbps(const std::vector<FlowResult>& flows) {
  return std::accumulate(flows.begin(), flows.end(), 0.0,
                         [](double best, const FlowResult& flow) { return std::max(best, last_worth_gbps(flow)); });
}

bool waits_in_a_long_queue(const std::vector<FlowResult>& flows) {
  std::size_t loaded = 0;
  std::size_t waiting = 0;
  for (const FlowResult& flow : flows) {
    loaded += flow.bursts.empty() ? 0 : 1;
    waiting += !flow.bursts.empty() && flow.delay_us > long_queue_us ? 1 : 0;
  }
  return waiting > 1 && 2 * waiting > loaded;
}

bool has_seen_enough(const std::vector<FlowResult>& flows, const Sweep& sweep, double elapsed_s) {
  const double least_gbps = bad_share * best_gbps(flows);
  std::size_t loaded = 0;
  std::size_t good = 0;
  for (const FlowResult& flow : flows) {
    loaded += flow.bursts.empty() ? 0 : 1;
    good += last_worth_gbps(flow) > least_gbps ? 1 : 0;
  }
  if (good == 0 || elapsed_s >= last_limit_s * (sweep.traces ? 2 : 1)) return loaded >= fewest_good_flows;
  return (loaded >= fewest_flows_in_time && elapsed_s >= usual_limit_s) ||
         (good >= fewest_good_flows && loaded - good >= (sweep.traces ? enough_bad_flows_to_trace : enough_bad_flows));
}

// Those that failed or were loaded. Earlier suspects come first, and then the worst.
std::vector<std::uint16_t> worst_first(const std::vector<FlowResult>& flows, const Sweep& sweep) {
  std::vector<std::uint16_t> order(flows.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t flow) { return flows[flow].opened && flows[flow].bursts.empty(); });
  const auto rank = [&](std::size_t flow) { return std::pair(flow >= sweep.suspects, last_worth_gbps(flows[flow])); };
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
  return order;
}

// Most flows that did badly have just met another flow or a busy host, and do well the next time.
void repeat_worst(std::vector<FlowResult>& flows, const Sweep& sweep, const std::function<Burst(std::size_t)>& burst) {
  const double doubtful_gbps = doubtful_share * best_gbps(flows);
  const auto can_go_on = [&](std::size_t flow) { return flows[flow].opened && flows[flow].bursts.back().gbps > 0; };
  const auto does_well = [&](std::size_t flow) { return last_worth_gbps(flows[flow]) >= doubtful_gbps; };
  const auto repeat = [&](std::size_t flow) {
    if (can_go_on(flow)) flows[flow].bursts.push_back(burst(flow));
  };
  std::vector<std::uint16_t> order = worst_first(flows, sweep);
  std::erase_if(order, std::not_fn(can_go_on));
  for (std::size_t place = 0; place < std::min(most_repeated_flows, order.size() / 2); ++place) {
    const std::size_t suspect = order[place];
    const std::size_t control = order[order.size() - 1 - place];
    const bool did_badly_before = suspect < sweep.suspects;
    if (does_well(suspect) && !did_badly_before) return;
    for (int turn = 0, turns = 2; turn < std::min(turns, most_turns); ++turn) {
      repeat(control);
      repeat(suspect);
      if (does_well(suspect) && flows[suspect].bursts.front().resent_packets == 0 && !did_badly_before) break;
      // A turn in which the host held up the control too says nothing of the suspect.
      if (!does_well(control) && flows[control].bursts.back().resent_packets == 0) ++turns;
    }
    if (!does_well(suspect) && place >= (sweep.traces ? 1 : 0)) return;
  }
}

}  // namespace

void list_flows(const End& end, const std::function<bool(std::size_t)>& opened) {
  const std::vector<std::uint16_t>& labels = end.outcome.flows.labels;
  for (std::size_t flow = 0; flow < labels.size(); ++flow)
    end.outcome.flow_results.push_back({labels[flow], opened(flow)});
}

void load_flows(std::vector<FlowResult>& flows, const Sweep& sweep, const std::function<Burst(std::size_t)>& burst,
                const std::function<double()>& elapsed_s) {
  if (sweep.packets == 0) return;
  // A flow is measured against those before it, so the suspects do not go first.
  const std::size_t lead = std::min<std::size_t>(2, flows.size() - std::min<std::size_t>(sweep.suspects, flows.size()));
  for (std::size_t turn = 0; turn < flows.size(); ++turn) {
    const std::size_t flow = (turn + flows.size() - lead) % flows.size();
    if (!flows[flow].opened) continue;
    flows[flow].bursts.push_back(burst(flow));
    if (waits_in_a_long_queue(flows)) return;
    if (!has_seen_enough(flows, sweep, elapsed_s())) continue;
    repeat_worst(flows, sweep, burst);
    // Unless those that seemed bad have recovered.
    if (sweep.traces || has_seen_enough(flows, sweep, elapsed_s())) return;
  }
  repeat_worst(flows, sweep, burst);
}

std::vector<std::uint16_t> flows_to_trace(const std::vector<FlowResult>& flows, const Sweep& sweep) {
  const double doubtful_gbps = doubtful_share * best_gbps(flows);
  std::vector<std::uint16_t> chosen;
  if (!sweep.traces || waits_in_a_long_queue(flows)) return chosen;
  for (const std::uint16_t flow : worst_first(flows, sweep)) {
    if (chosen.size() < (last_worth_gbps(flows[flow]) < doubtful_gbps ? most_traced_bad_flows : most_traced_flows))
      chosen.push_back(flow);
  }
  return chosen;
}

std::vector<std::uint16_t> agree_on_flows_to_trace(const End& end) {
  const std::vector<std::uint16_t> own =
      flows_to_trace(end.outcome.flow_results, end.is_client() ? end.sweep : Sweep{});
  const std::vector<std::uint16_t> theirs = end.rendezvous.exchange(own);
  if (std::any_of(theirs.begin(), theirs.end(), [&](auto flow) { return flow >= end.outcome.flow_results.size(); }))
    throw DecodeError();
  return end.is_client() ? own : theirs;
}

void trace_flows(const End& end, const std::string& peer_ip, const std::vector<std::uint16_t>& chosen,
                 const std::function<transport::Tracer::Flow(std::uint16_t)>& flow_of) {
  if (chosen.empty()) return;
  std::vector<FlowResult>& results = end.outcome.flow_results;
  std::vector<transport::Tracer::Flow> flows(chosen.size());
  std::transform(chosen.begin(), chosen.end(), flows.begin(), [&](auto flow) { return flow_of(results[flow].label); });
  std::vector<std::vector<std::string>> traces = transport::Tracer(end.spec, peer_ip).trace(flows);
  for (std::size_t index = 0; index < chosen.size(); ++index) results[chosen[index]].hops = std::move(traces[index]);
}

}  // namespace rdma_probe::bench
