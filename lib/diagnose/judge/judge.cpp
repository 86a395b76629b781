#include "judge/judge.hpp"

#include <map>
#include <numeric>
#include <set>

#include "judge/nccl.hpp"
#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

// The other sizes must only run.
bool is_headline(const std::vector<Series>& all, const Series& series) {
  const Measurement& own = series.example;
  return std::none_of(all.begin(), all.end(), [&](const Series& other) {
    const Measurement& theirs = other.example;
    return other.metric != Metric::reach && theirs.test == own.test && theirs.transport == own.transport &&
           is_better_headline(own.test, theirs.size_bytes, own.size_bytes);
  });
}

// Two flows at once also do better where each is held back by itself, as by a processor. So what a NIC carried with
// both its peers counts only if the other two NICs of its rail had the same chance, and nothing on the rail came near.
void keep_telling_loads(const Draft& draft, std::vector<Flow>& flows) {
  const auto is_load = [&](const Flow& flow) { return flow.from == flow.to && !draft.fabric.single_node(); };
  if (std::none_of(flows.begin(), flows.end(), is_load)) return;
  const std::vector<Flow> all = flows;
  std::erase_if(flows, [&](const Flow& load) {
    if (!is_load(load)) return false;
    std::set<PortId> others_loaded;
    for (const Flow& other : all) {
      if (!draft.fabric.on_one_rail({port_of(load.from), port_of(other.from)})) continue;
      if (is_load(other) && port_of(other.from) == port_of(load.from)) continue;
      if (other.score > load.score * draft.evidence.policy.slow_link_share) return true;
      if (is_load(other)) others_loaded.insert(port_of(other.from));
    }
    return others_loaded.size() < 2;
  });
}

void explain_series(Draft& draft, std::size_t index, bool headline, std::vector<Flow>& flows) {
  const PlanSettings& settings = draft.evidence.settings;
  const Series& series = draft.flows.series()[index];
  // The way to a GPU differs from NIC to NIC, so in such a run the NICs are compared on host memory.
  const bool as_asked = series.example.purpose == Purpose::measure || !settings.gpu_memory;
  const bool through_gpu = settings.gpu_memory && as_asked;
  const bool shows_breakdowns = series.metric == Metric::bandwidth || series.metric == Metric::median_latency;
  const bool compared = headline && !through_gpu && series.metric != Metric::median_latency &&
                        (shows_breakdowns || !draft.fabric.coverage.across_rails);
  if (!compared && !shows_breakdowns) return;
  double bound = 0;
  if (headline && as_asked && series.metric == Metric::bandwidth) bound = settings.min_gbps.value_or(0);
  if (headline && series.metric == Metric::median_latency && settings.max_latency_us)
    bound = 1 / *settings.max_latency_us;

  flows.clear();
  flows.reserve(series.flows.size());
  std::copy_if(series.flows.begin(), series.flows.end(), std::back_inserter(flows), [&](const Flow& flow) {
    return draft.good(port_of(flow.from)) && draft.good(port_of(flow.to)) && !draft.blamed_links[flow.path / 2];
  });
  keep_telling_loads(draft, flows);
  excuse_unproved_flows(draft, flows);
  explain(draft, index, flows, compared, bound);
}

// Bandwidth tells the direction, so it has the first word.
void explain_measurements(Draft& draft) {
  const std::vector<Series>& all = draft.flows.series();
  std::vector<std::tuple<bool, Metric, bool, std::size_t>> order;
  for (std::size_t index = 1; index < all.size(); ++index) {
    order.emplace_back(!is_headline(all, all[index]), all[index].metric, all[index].example.purpose == Purpose::measure,
                       index);
  }
  std::sort(order.begin(), order.end());
  std::vector<Flow> flows;
  for (const auto& [minor, metric, as_asked, index] : order) explain_series(draft, index, !minor, flows);
}

void warn_of_slow_gpu_paths(Draft& draft) {
  const std::vector<Trial>& trials = draft.evidence.trials;
  const auto key_of = [](const Measurement& made) {
    return std::tuple(made.server, made.client, made.test, made.size_bytes);
  };
  std::map<decltype(key_of({})), double> host_gbps;
  for (const Trial& trial : trials) {
    if (trial.measurement.purpose != Purpose::host_baseline || trial.measurement.retest) continue;
    host_gbps[key_of(trial.measurement)] = trial.outcome.bandwidth_gbps.value_or(0);
  }
  std::set<std::uint64_t> warned;
  for (std::uint32_t index = 0; index < trials.size(); ++index) {
    const Measurement& made = trials[index].measurement;
    const std::optional<double> gbps = trials[index].outcome.bandwidth_gbps;
    const auto host = host_gbps.find(key_of(made));
    if (!is_primary(trials[index]) || host == host_gbps.end() || !gbps) continue;
    const Link link = draft.fabric.link_of(made);
    if (link.server == no_port || link.client == no_port || !draft.good(link.server) || !draft.good(link.client))
      continue;
    if (*gbps >= draft.evidence.policy.slow_link_share * host->second || !warned.insert(link.key()).second) continue;
    draft.add({Severity::warning,
               link.server == link.client ? Part::nic : Part::link,
               Cause::slow_gpu_path,
               link.client,
               link.server,
               {},
               Shortfall{index, Metric::bandwidth, Yardstick::peers, *gbps, host->second}});
  }
}

// Traffic for one NIC may be reaching another, so where such a NIC does badly the setting is named in its place.
void blame_arp_settings(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  std::map<std::uint32_t, Conclusion> by_node;
  for (PortId port = 0; port < fabric.ports.size(); ++port) {
    if (!fabric.ports[port].arp_flux || !fabric.ports[port].live()) continue;
    by_node.try_emplace(fabric.node_of(port), Conclusion{Severity::warning, Part::node, Cause::misconfigured, port});
  }
  if (by_node.empty()) return;
  std::erase_if(draft.diagnosis.conclusions, [&](const Conclusion& each) {
    if (each.severity == Severity::warning || (each.cause != Cause::shortfall && each.cause != Cause::unconfirmed))
      return false;
    std::vector<PortId> ports = each.members;
    ports.push_back(each.port);
    if (each.part == Part::link || !fabric.ports[each.port].arp_flux) ports.push_back(each.peer);
    std::erase_if(ports, [&](PortId port) { return !fabric.ports[port].arp_flux || !fabric.needed(port); });
    for (const PortId port : ports) {
      Conclusion& setting = by_node[fabric.node_of(port)];
      if (each.severity < setting.severity)
        setting = {each.severity, Part::node, Cause::misconfigured, port, no_port, {}, each.shortfall};
      draft.diagnosis.statuses[each.port] = NicStatus::unknown;
    }
    return !ports.empty();
  });
  for (auto& entry : by_node) draft.add(std::move(entry.second));
}

// A NIC that the job would not use gives a warning at most.
void spare_lesser_nics(Draft& draft) {
  const auto lesser = [&](PortId port) {
    return draft.fabric.ports[port].rail != fabric::no_rail && !draft.fabric.needed(port);
  };
  for (Conclusion& each : draft.diagnosis.conclusions) {
    const bool by_its_nic = each.port != no_port && each.part != Part::node && each.cause != Cause::not_run;
    const bool required =
        each.cause == Cause::port_down && draft.evidence.settings.rails > 0U && each.part == Part::rail;
    if (by_its_nic && !required && lesser(each.port)) each.severity = Severity::warning;
  }
}

// No run is healthy while a NIC that the job would use is unknown. One that reaches nothing is taken for unused only if
// its node has another that is good.
void give_verdict(Draft& draft) {
  Diagnosis& diagnosis = draft.diagnosis;
  const auto gravest = [&] {
    return std::accumulate(diagnosis.conclusions.begin(), diagnosis.conclusions.end(), Severity::warning,
                           [](Severity so_far, const Conclusion& each) { return std::min(so_far, each.severity); });
  };
  const bool explained = gravest() != Severity::warning;
  bool any_good = false;
  for (PortId port = 0; port < draft.fabric.ports.size(); ++port) {
    any_good |= draft.good(port);
    if (explained || draft.good(port) || !draft.fabric.needed(port)) continue;
    const std::vector<PortId>& own = draft.fabric.ports_of[draft.fabric.node_of(port)];
    if (draft.unused[port] && std::any_of(own.begin(), own.end(), [&](PortId each) { return draft.good(each); }))
      continue;
    draft.add({Severity::untested, Part::nic, Cause::no_peer, port});
  }
  if (!any_good && gravest() == Severity::warning) draft.add({Severity::untested, Part::fabric, Cause::no_peer});
  const Severity severity = gravest();
  diagnosis.verdict = severity == Severity::fault      ? Verdict::faulty
                      : severity == Severity::untested ? Verdict::untested
                                                       : Verdict::healthy;
}

}  // namespace

Diagnosis diagnose(const Fabric& fabric, const RunRecord& evidence, const Flows& flows) {
  const std::size_t port_count = fabric.ports.size();
  Draft draft{fabric,
              evidence,
              flows,
              {.statuses = std::vector(port_count, NicStatus::good)},
              std::vector<bool>(flows.links().size()),
              std::vector<bool>(port_count),
              std::vector<bool>(fabric.rails.size()),
              std::vector<bool>(port_count)};
  review_inventories(draft);
  review_bonds(draft);
  review_paths(draft);
  explain_reach(draft);
  review_mishaps(draft);
  review_link_downs(draft);
  explain_measurements(draft);
  review_dips(draft);
  if (evidence.settings.gpu_memory) warn_of_slow_gpu_paths(draft);
  blame_arp_settings(draft);
  name_larger_parts(draft);
  for (PortId port = 0; port < port_count; ++port) {
    if (draft.good(port) && (!flows.measured(port) || flows.lost(port)))
      draft.diagnosis.statuses[port] = NicStatus::unknown;
  }
  review_distant_links(draft);
  review_gpu_paths(draft);
  review_nics(draft);
  review_counts(draft);
  review_gpu_links(draft);
  spare_lesser_nics(draft);
  review_nccl_setup(fabric, draft.diagnosis.conclusions);
  explain_collectives(draft);
  give_verdict(draft);
  return std::move(draft.diagnosis);
}

}  // namespace rdma_probe::judge
