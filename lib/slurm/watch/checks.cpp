#include "watch/checks.hpp"

#include <algorithm>

#include "coordinator/dispatcher.hpp"
#include "node/selection.hpp"
#include "plan/workload.hpp"
#include "watch/headroom.hpp"
#include "watch/reach.hpp"

namespace rdma_probe::watch {
namespace {

// With warm-up and the draining of queues a burst lasts at most 0.24 s, so all rounds together stay under a second.
constexpr Duration burst_time = 160ms;
// In each round a NIC sends to the one so many places on. Near neighbours mostly share a leaf, and so no uplink.
constexpr std::array round_shifts{1, 2, -1, -2};
// Later rounds are only for the NICs that have fallen short.
constexpr std::uint32_t full_rounds = 2;
// So that one short disturbance cannot spoil them all.
constexpr Duration round_spacing = 500ms;
// Behind a full queue a burst can take seconds to connect. It is given up if most others are done.
constexpr Duration straggler_limit = 1200ms;
constexpr Duration round_limit = 5s;

// The NICs of one transport, laid out in rails as for a scan.
struct Network {
  explicit Network(RunRecord record) : run(std::move(record)) {}

  RunRecord run;
  fabric::Fabric fabric{run, {.several_peers = true}};
  plan::Workload workload{fabric};
};

struct Member {
  Network* network;
  PortId port;
};

class Checker {
 public:
  Checker(Orders& orders, const std::vector<Inventory>& nodes, const options::RunSettings& settings, JobSample& sample)
      : orders_(orders), nodes_(nodes), settings_(settings), sample_(sample), nics_(sample, settings.policy) {}

  void run() {
    const std::vector<Reach> reach = judge_reach(nics_, {}, settings_.policy);
    std::set<std::size_t> troubled;
    for (std::size_t nic = 0; nic < nics_.size(); ++nic) {
      indexes_[nics_.label(nic)] = nic;
      if (!reach[nic].silent_peers.empty()) troubled.insert(nic);
    }
    if (sample_.nccl && sample_.nccl->waits) {
      for (const AwaitedRank& rank : sample_.nccl->awaited) {
        if (const auto owner = nics_.owner_of(rank.address)) troubled.insert(*owner);
      }
    }
    for (const bool tcp : {false, true}) add_rails(tcp, troubled);
    check_reach();
    // What the job should not be using is not loaded any further.
    if (!nics_.leaves_rdma_unused()) send_bursts();
  }

 private:
  using Ring = std::vector<std::size_t>;

  // Of a job that sends nothing, any NIC that a scan would test may be the one that holds it up.
  void add_rails(bool tcp, const std::set<std::size_t>& troubled) {
    const bool takes_all = nics_.is_quiet() && tcp == std::ranges::none_of(nodes_, fabric::has_rdma);
    const auto is_wanted = [&](std::size_t nic) { return nics_.is_loaded(nic) || troubled.contains(nic); };
    std::set<std::string> names;
    for (std::size_t nic = 0; nic < nics_.size(); ++nic) {
      if (nics_[nic].is_rdma() != tcp && is_wanted(nic)) names.insert(nics_[nic].device);
    }
    if (names.empty() && !takes_all) return;
    RunRecord run{nodes_, settings_.plan, settings_.policy};
    if (tcp) run.settings.transport = Transport::tcp;
    if (!takes_all) run.settings.devices = {names.begin(), names.end()};
    Network& network = networks_.emplace_back(std::move(run));
    for (const fabric::Rail& rail : network.fabric.rails) {
      Ring ring;
      for (const PortId port : rail.ports) {
        const NicRef ref = network.fabric.ports[port].ref;
        const auto found = indexes_.find(nodes_[ref.node].name + " " + device_of(network.run.nic(ref)));
        if (found == indexes_.end() || !nics_[found->second].is_active) continue;
        if (members_.try_emplace(found->second, Member{&network, port}).second) ring.push_back(found->second);
      }
      if (ring.size() < 2 || !((takes_all && rail.needed) || std::ranges::any_of(ring, is_wanted))) continue;
      const auto is_loaded = [&](std::size_t nic) { return nics_.is_loaded(nic); };
      if (std::ranges::any_of(ring, is_loaded)) loaded_rails_.push_back(ring);
      if (std::ranges::any_of(ring, [&](std::size_t nic) { return !is_loaded(nic) || troubled.contains(nic); }))
        doubtful_rails_.push_back(ring);
    }
  }

  static std::string device_of(const Nic& nic) { return node::device_label(nic.name, nic.port); }
  const fabric::Port& port_of(std::size_t nic) const {
    return members_.at(nic).network->fabric.ports[members_.at(nic).port];
  }
  plan::Workload& workload_of(std::size_t nic) const { return members_.at(nic).network->workload; }
  fabric::Link link_of(std::size_t from, std::size_t to) const {
    return {members_.at(to).port, members_.at(from).port};
  }

  // All at once.
  std::vector<Outcome> measure(const std::vector<Measurement>& measurements, Duration patience) {
    std::vector<Outcome> outcomes(measurements.size());
    for (std::size_t i = 0; i < measurements.size(); ++i) dispatcher_.start({&measurements[i], &outcomes[i]});
    const Deadline for_stragglers(patience);
    const Deadline for_all(round_limit);
    while (dispatcher_.running_count() > 0 && !for_all.expired() &&
           !(for_stragglers.expired() && 2 * dispatcher_.running_count() <= measurements.size()))
      dispatcher_.wait(20ms);
    dispatcher_.abandon();
    dispatcher_.take_finished();
    return outcomes;
  }

  void try_to_reach(std::vector<ReachCheck> checks) {
    std::vector<Measurement> measurements;
    measurements.reserve(checks.size());
    for (const ReachCheck& check : checks)
      measurements.push_back(workload_of(check.from).reach_check(link_of(check.from, check.to)));
    const std::vector<Outcome> outcomes = measure(measurements, round_limit);
    for (std::size_t i = 0; i < checks.size(); ++i) {
      checks[i].reached = !outcomes[i].failure;
      if (checks[i].reached || outcomes[i].failed_as(FailureKind::unreachable) ||
          outcomes[i].failed_as(FailureKind::broken))
        sample_.reach_checks.push_back(checks[i]);
    }
  }

  // First around each rail, and then between each NIC that nothing has cleared and two that work.
  void check_reach() {
    std::vector<ReachCheck> checks;
    for (const Ring& ring : doubtful_rails_) {
      for (std::size_t place = 0; place < ring.size(); ++place)
        checks.push_back({ring[place], ring[(place + 1) % ring.size()]});
    }
    try_to_reach(std::exchange(checks, {}));
    const std::vector<Reach> reach = judge_reach(nics_, sample_.reach_checks, settings_.policy);
    for (const Ring& ring : doubtful_rails_) {
      Ring working = ring;
      std::erase_if(working, [&](std::size_t nic) { return !reach[nic].works; });
      for (std::size_t place = 0; place < ring.size() && !working.empty(); ++place) {
        if (reach[ring[place]].works) continue;
        checks.push_back({ring[place], working[place % working.size()]});
        checks.push_back({working[(place + 1) % working.size()], ring[place]});
      }
    }
    try_to_reach(checks);
  }

  // The first order starts the meters. Each answer has the peaks since the one before.
  std::map<std::size_t, Peak> read_peaks(const Ring& nics) {
    std::set<std::uint32_t> nodes;
    std::set<std::string> devices;
    for (const std::size_t nic : nics) {
      nodes.insert(port_of(nic).ref.node);
      devices.insert(device_of(port_of(nic).nic()));
    }
    Answers answers = orders_.carry_out({nodes.begin(), nodes.end()},
                                        {OrderKind::read_peaks, {devices.begin(), devices.end()}}, round_limit);
    std::map<std::size_t, Peak> peaks;
    for (const std::size_t nic : nics) {
      const auto& of_node = answers[port_of(nic).ref.node].peaks;
      if (const auto peak = of_node.find(device_of(port_of(nic).nic())); peak != of_node.end())
        peaks[nic] = peak->second;
    }
    return peaks;
  }

  // Gives their NICs.
  Ring form_groups() {
    const std::vector<Reach> reach = judge_reach(nics_, sample_.reach_checks, settings_.policy);
    Ring all;
    for (const Ring& ring : loaded_rails_) {
      std::ranges::copy_if(ring, std::back_inserter(all), [&](std::size_t nic) { return !reach[nic].unreachable; });
    }
    const std::map<std::size_t, Peak> metered = read_peaks(all);
    std::erase_if(all, [&](std::size_t nic) { return !metered.contains(nic); });
    std::map<const fabric::PeerGroup*, BurstGroup> groups;
    for (const std::size_t nic : all) {
      const auto [network, port] = members_.at(nic);
      const fabric::PeerGroup& peers = network->fabric.peer_group_of(port);
      groups[&peers].nics.push_back(nic);
      if (network->fabric.has_line_rate(port)) groups[&peers].line_gbps = peers.line_gbps;
    }
    for (auto& [peers, group] : groups) {
      if (group.nics.size() > 1) sample_.burst_groups.push_back(std::move(group));
    }
    return all;
  }

  // As heavy as a retest on a fast link. On a slow one, several streams or large messages would only prolong it.
  Measurement burst_measurement(const Burst& burst) const {
    constexpr double slow_link_gbps = 0.5;
    constexpr std::uint64_t slow_link_bytes = 16384;
    plan::Workload& workload = workload_of(burst.from);
    const fabric::Link link = link_of(burst.from, burst.to);
    const double gbps = std::max(port_of(burst.from).line_gbps, nics_[burst.from].gbps().value_or(0));
    Measurement made = workload.retest(link, workload.measurement(link, workload.steps_of(link).front()), gbps);
    if (gbps < slow_link_gbps) {
      made.qps = 1;
      made.size_bytes = std::min(made.size_bytes, slow_link_bytes);
    }
    made.retest = false;
    made.quick = true;
    // A firewall on one node then spoils only half of its bursts.
    made.client_listens = made.transport == Transport::tcp && burst.round % 2 == 1;
    return made;
  }

  std::optional<std::string> trouble_of(const Burst& burst, const Outcome& outcome, double longest_gap_s) const {
    if (outcome.failure) {
      const bool was_queued =
          !outcome.failure->side && (nics_.has_full_queue(burst.from) || nics_.has_full_queue(burst.to));
      if (outcome.failed_as(FailureKind::interrupted) && !was_queued) return "its bursts did not finish in time";
      if (!was_queued) return "its bursts failed: " + outcome.failure->reason;
    }
    if (outcome.client.limit || outcome.server.limit || longest_gap_s > to_seconds(peak_span / 2))
      return "the job left its bursts too little of a core near the NIC";
    if (2 * std::min(burst.port_gbps[0], burst.port_gbps[1]) < burst.own_gbps) return "its counters missed its bursts";
    return std::nullopt;
  }

  // False if another round would be of no use.
  bool send_round(std::uint32_t round, const Ring& metered) {
    std::vector<std::pair<BurstGroup*, Burst>> planned;
    std::vector<Measurement> measurements;
    for (BurstGroup& group : sample_.burst_groups) {
      const std::vector<Headroom> rooms = judge_headroom(group, nics_, settings_.policy);
      const bool is_full =
          round < full_rounds || std::ranges::count(rooms, Headroom::Standing::good, &Headroom::standing) == 0;
      const auto count = static_cast<int>(group.nics.size());
      const int shift = count == 2 ? 1 : count + round_shifts.at(round);
      for (int from = 0; from < count; ++from) {
        const int to = (from + shift) % count;
        if (!is_full && !rooms[from].falls_short[0] && !rooms[to].falls_short[1]) continue;
        planned.push_back({&group, {group.nics[from], group.nics[to], round}});
        measurements.push_back(burst_measurement(planned.back().second));
      }
    }
    if (planned.empty()) return false;
    while (!next_round_.expired()) dispatcher_.wait(next_round_.remaining());
    next_round_ = Deadline(round_spacing);
    const std::vector<Outcome> outcomes = measure(measurements, straggler_limit);
    if (dispatcher_.interrupted()) return false;
    std::map<std::size_t, Peak> peaks = read_peaks(metered);
    for (std::size_t i = 0; i < planned.size(); ++i) {
      auto& [group, burst] = planned[i];
      if (!peaks.contains(burst.from) || !peaks.contains(burst.to)) continue;
      burst.own_gbps = outcomes[i].bandwidth_gbps;
      burst.port_gbps = {peaks[burst.from].send_gbps, peaks[burst.to].receive_gbps};
      burst.trouble =
          trouble_of(burst, outcomes[i], std::max(peaks[burst.from].longest_gap_s, peaks[burst.to].longest_gap_s));
      group->bursts.push_back(burst);
    }
    return round > 0 || std::ranges::any_of(outcomes, [](const Outcome& outcome) {
             return !outcome.failed_as(FailureKind::unreachable);
           });
  }

  void send_bursts() {
    const Ring metered = form_groups();
    for (std::uint32_t round = 0; round < round_shifts.size() && !dispatcher_.interrupted(); ++round) {
      if (!send_round(round, metered)) return;
    }
  }

  Orders& orders_;
  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  JobSample& sample_;
  JobNics nics_;
  RunRecord record_{nodes_, settings_.plan, settings_.policy};
  timeline::Recorder recorder_{record_};
  coordinator::Dispatcher dispatcher_{orders_.fleet(), nodes_, settings_, recorder_};
  std::deque<Network> networks_;
  std::unordered_map<std::string, std::size_t> indexes_;  // by label
  std::unordered_map<std::size_t, Member> members_;
  std::vector<Ring> loaded_rails_;
  std::vector<Ring> doubtful_rails_;
  Deadline next_round_{Duration::zero()};
};

}  // namespace

options::RunSettings settings_for_checks() {
  options::RunSettings settings;
  settings.agent.bench.duration_s = to_seconds(burst_time);
  // TCP repeats a lost first packet after 1 s.
  settings.agent.bench.timeout_s = 1.5;
  return settings;
}

void check_nics(Orders& orders, const std::vector<Inventory>& nodes, const options::RunSettings& settings,
                JobSample& sample) {
  Checker(orders, nodes, settings, sample).run();
}

}  // namespace rdma_probe::watch
