// The simulated fabric in time. The coordinator's own schedule says when each measurement starts.

#include <ctime>
#include <unordered_map>

#include "coordinator/schedule.hpp"
#include "simulated_fabric.hpp"

namespace rdma_probe::plan {

class SimulatedStream : public Stream {
 public:
  SimulatedStream(SimulatedFabric& fabric, const PlanSettings& plan)
      : fabric_(fabric), settings_{.plan = plan}, schedule_(fabric.nodes, settings_) {}

  void submit(Planned planned) override { submitted_.push_back(std::move(planned)); }

  bool collect(std::vector<Trial>& trials) override {
    const std::clock_t start = std::clock();
    for (Planned& planned : std::exchange(submitted_, {})) schedule_.add(std::move(planned));
    if (schedule_.empty()) return false;
    const std::size_t known = trials.size();
    double& now_s = fabric_.elapsed_s;
    for (double lull_ends_s = INFINITY; !(trials.size() > known && (running_.empty() || now_s >= lull_ends_s));) {
      const double next_end_s = running_.empty() ? INFINITY : running_.begin()->first;
      if (started_)
        now_s = std::max(now_s, std::min({lull_ends_s, schedule_.next_due_s().value_or(INFINITY), next_end_s}));
      const std::size_t before = trials.size();
      while (!running_.empty() && running_.begin()->first <= now_s)
        end(running_.extract(running_.begin()).mapped(), trials);
      if (trials.size() > before) lull_ends_s = now_s + lull_s(trials.size());
      start_all_that_may();
    }
    started_ = false;
    ++fabric_.looks;
    for (const Trial& trial : std::span(trials).subspan(known)) {
      if (trial.outcome.failed_as(FailureKind::unreachable) && trial.outcome.at_s >= waited_until_s_)
        ++fabric_.waits_for_a_timeout, waited_until_s_ = now_s - 0.5;
    }
    fabric_.own_cpu_s += static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return true;
  }

 private:
  enum Resource : std::uint64_t { node, leaf, way_up, way_down, pcie_out, pcie_in };
  struct Running {
    coordinator::Schedule::Id id = 0;
    std::vector<Trial> trials;
    std::vector<std::pair<std::size_t, std::uint64_t>> uses;  // a trial, and a resource
  };
  struct Users {
    int all = 0;
    int retests = 0;
  };

  static std::uint64_t key(Resource resource, std::uint64_t place, std::uint64_t part = 0) {
    return place << 32 | part << 4 | resource;
  }

  void take_resources(Running& running, std::size_t index) {
    const Measurement& made = running.trials[index].measurement;
    const auto [server, client] = std::pair(made.server, made.client);
    const auto use = [&](std::uint64_t resource) {
      running.uses.emplace_back(index, resource);
      Users& users = users_[resource];
      ++users.all, users.retests += made.retest ? 1 : 0;
      if ((resource & 15) <= leaf && users.retests > 0 && users.all > 1) ++fabric_.disturbed_retests;
    };
    if (made.engine() == Engine::reach || made.shares_nic || server.node == client.node) return;
    const bool crosses = fabric_.leaf_of(server) != fabric_.leaf_of(client) && made.engine() != Engine::latency;
    for (const NicRef end : {server, client}) {
      use(key(node, end.node));
      if (crosses && server.nic == client.nic && !fabric_.nodes[end.node].switches.empty())
        use(key(leaf, fabric_.leaf_of(end), end.nic));
    }
    if (made.engine() != Engine::bandwidth) return;
    if (crosses && fabric_.taper > 0) {
      const auto uplink =
          client.nic * 1024 +
          static_cast<std::uint64_t>(fabric_.uniform() * std::ceil(fabric_.nodes_per_leaf_ / fabric_.taper));
      use(key(way_up, fabric_.leaf_of(client), uplink)), use(key(way_down, fabric_.leaf_of(server), uplink));
    }
    if (fabric_.pcie_uplink_share > 0)
      use(key(pcie_out, client.node, client.nic / 2)), use(key(pcie_in, server.node, server.nic / 2));
  }

  // Each two measurements split what their common NIC can carry.
  void share_nic(std::vector<Trial>& trials) {
    const auto [from, to] = sender_and_receiver(trials[0].measurement);
    const bool sends = from == sender_and_receiver(trials[1].measurement).first;
    std::optional<double>& one = trials[0].outcome.bandwidth_gbps;
    std::optional<double>& other = trials[1].outcome.bandwidth_gbps;
    if (!one || !other) return;
    const double share = std::min(1.0, fabric_.capacity_gbps(sends ? from : to, sends) / (*one + *other));
    *one *= share;
    *other *= share;
  }

  // Gives how long it takes. Flows meet only where they pick one of a few uplinks.
  double measure(Running& running) {
    for (auto& [made, outcome, round, rail, matched, had_company] : running.trials) {
      const bool may_collide =
          !made.retest && fabric_.nodes_per_leaf_ > 1 && (fabric_.taper > 0 || fabric_.paths.spines > 0);
      outcome = fabric_.alone(made, settings_.plan.gpu_memory);
      fabric_.follow_paths(made, may_collide, outcome);
    }
    if (running.trials[0].measurement.shares_nic) share_nic(running.trials);
    std::array<double, 2> shares{1, 1};
    for (const auto& [index, resource] : running.uses) {
      if ((resource & 15) > leaf)
        shares[index] = std::min(shares[index],
                                 ((resource & 15) >= pcie_out ? fabric_.pcie_uplink_share : 1) / users_[resource].all);
    }
    double duration_s = running.trials[0].measurement.engine() == Engine::reach ? 1e-3 : fabric_.measurement_s;
    for (std::size_t index = 0; index < running.trials.size(); ++index) {
      Trial& trial = running.trials[index];
      if (auto& gbps = trial.outcome.bandwidth_gbps) *gbps *= shares[index];
      fabric_.count_own_traffic(trial.measurement, trial.outcome);
      if (fabric_.tamper) fabric_.tamper(trial.measurement, trial.outcome);
      const bool dead = trial.outcome.failed_as(FailureKind::unreachable);
      if (dead || trial.outcome.failed_as(FailureKind::broken)) duration_s = trial.measurement.is_check() ? 1 : 2;
      const std::pair<NicRef, NicRef> ends = std::minmax(trial.measurement.server, trial.measurement.client);
      if (!trial.measurement.is_check()) fabric_.measurements_known_dead += found_dead_.count(ends);
    }
    return duration_s;
  }

  void start_all_that_may() {
    started_ = true;
    std::vector<Running> started;
    while (const auto id = schedule_.start_next(fabric_.elapsed_s)) {
      Running& running = started.emplace_back(Running{*id});
      for (Measurement& made : schedule_[*id].measurements()) running.trials.push_back({std::move(made)});
      for (std::size_t index = 0; index < running.trials.size(); ++index) take_resources(running, index);
      loads_ += running.trials[0].measurement.engine() != Engine::reach ? 1 : 0;
    }
    fabric_.most_at_once = std::max(fabric_.most_at_once, loads_);
    for (Running& running : started) {
      const double duration_s = measure(running);
      running_.emplace_hint(running_.end(), fabric_.elapsed_s + duration_s, std::move(running));
    }
  }

  void end(Running& running, std::vector<Trial>& trials) {
    const Measurement& made = running.trials[0].measurement;
    for (const auto& use : running.uses) --users_[use.second].all, users_[use.second].retests -= made.retest ? 1 : 0;
    loads_ -= made.engine() != Engine::reach ? 1 : 0;
    const std::pair<NicRef, NicRef> ends = std::minmax(made.server, made.client);
    if (made.engine() == Engine::reach && running.trials[0].outcome.failed_as(FailureKind::unreachable))
      found_dead_.insert(ends);
    if (!running.trials[0].outcome.failure) found_dead_.erase(ends);
    std::move(running.trials.begin(), running.trials.end(), std::back_inserter(trials));
    schedule_.finish(running.id);
  }

  SimulatedFabric& fabric_;
  options::RunSettings settings_;
  coordinator::Schedule schedule_;
  std::vector<Planned> submitted_;
  std::multimap<double, Running> running_;  // by when it ends
  std::unordered_map<std::uint64_t, Users> users_;
  std::set<std::pair<NicRef, NicRef>> found_dead_;
  std::size_t loads_ = 0;
  double waited_until_s_ = 0;  // time-outs that began before then ran beside the last that was counted
  bool started_ = false;       // all that may, since the last look
};

void SimulatedFabric::run(Probe& probe) {
  looks = waits_for_a_timeout = most_at_once = 0;
  elapsed_s = 0;
  timeline::Recorder recorder(probe.evidence);
  SimulatedStream stream(*this, probe.evidence.settings);
  probe.run(stream, [&](const SoakPlan& plan) { return soak(plan, recorder); });
  recorder.finish(probe.evidence.settings.soak.value_or(SoakSettings{}).duration_s);
  if (recorder.event_count() > 0) probe.judge_again();
}

}  // namespace rdma_probe::plan
