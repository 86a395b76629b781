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

// Two flows at once also do better where each is held back by itself, as by a processor. So a NIC that carried more
// with both its peers counts only if the other two of its rail had the same chance, and nothing on the rail came near.
void keep_telling_loads(const Draft& draft, std::vector<Flow>& flows) {
  const auto is_load = [&](const Flow& flow) { return flow.from == flow.to && !draft.fabric.single_node(); };
  if (std::none_of(flows.begin(), flows.end(), is_load)) return;
  const std::vector<Flow> all = flows;
  std::erase_if(flows, [&](const Flow& load) {
    if (!is_load(load)) return false;
    std::set<PortId> others_loaded;
    double best_alone = 0;
    double best_load = 0;
    for (const Flow& other : all) {
      if (!draft.fabric.on_one_rail({port_of(load.from), port_of(other.from)})) continue;
      if (is_load(other) && port_of(other.from) == port_of(load.from)) continue;
      double& best = is_load(other) ? best_load : best_alone;
      if (!other.busy()) best = std::max(best, other.score);
      if (is_load(other)) others_loaded.insert(port_of(other.from));
    }
    const bool stands_out = std::max(best_alone, best_load) <= load.score * draft.evidence.policy.slow_link_share;
    constexpr double scatter = 1.05;
    return load.score > scatter * best_alone && (!stands_out || others_loaded.size() < 2);
  });
}

void explain_results(Draft& draft, std::size_t index, bool headline, std::vector<Flow>& flows) {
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

  flows = series.flows;
  for (Flow& flow : flows)
    flow.accuses &= !draft.is_accounted_for(port_of(flow.from)) && !draft.is_accounted_for(port_of(flow.to));
  keep_telling_loads(draft, flows);
  explain_series(draft, index, flows, compared, bound);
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
  for (const auto& [minor, metric, as_asked, index] : order) explain_results(draft, index, !minor, flows);
  // A link that stood in for one of its ends needs no finding once a later series has named that end.
  const auto is_due_to = [&](PortId end, PortId other) { return draft.is_accounted_for(end) && draft.good(other); };
  std::erase_if(draft.diagnosis.conclusions, [&](const Conclusion& each) {
    return each.part == Part::link && each.cause == Cause::shortfall && !each.peer_good && each.shortfall &&
           each.shortfall->score > 0 && (is_due_to(each.port, each.peer) || is_due_to(each.peer, each.port));
  });
}

// A part that has been named since accounts for a doubt, and a NIC gets only one.
void add_doubts(Draft& draft) {
  std::set<std::tuple<Part, PortId, PortId>> added;
  for (Conclusion& doubt : draft.doubts) {
    const bool of_link = doubt.part == Part::link;
    if (draft.is_accounted_for(doubt.port) || draft.is_accounted_for(doubt.peer) ||
        draft.diagnosis.routes.of({doubt.port, doubt.peer}) == Route::bad)
      continue;
    if (added.emplace(doubt.part, doubt.port, of_link ? doubt.peer : no_port).second) draft.add(std::move(doubt));
  }
}

// Traffic for one NIC may be reaching another, so where such a NIC does badly the setting is named in its place.
void blame_arp_settings(Draft& draft) {
  const Fabric& fabric = draft.fabric;
  std::map<std::uint32_t, Conclusion> by_node;
  for (PortId port = 0; port < fabric.ports.size(); ++port) {
    if (!draft.flows.has_arp_flux(port) || !fabric.ports[port].live()) continue;
    by_node.try_emplace(fabric.node_of(port), Conclusion{Severity::warning, Part::node, Cause::misconfigured, port});
  }
  if (by_node.empty()) return;
  std::erase_if(draft.diagnosis.conclusions, [&](const Conclusion& each) {
    if (each.severity == Severity::warning || (each.cause != Cause::shortfall && each.cause != Cause::unconfirmed))
      return false;
    std::vector<PortId> ports = each.members;
    ports.push_back(each.port);
    if (each.part == Part::link || !draft.flows.has_arp_flux(each.port)) ports.push_back(each.peer);
    std::erase_if(ports, [&](PortId port) { return !draft.flows.has_arp_flux(port) || !fabric.needed(port); });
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

}  // namespace

Conclusion& Draft::name(Conclusion fault) {
  const Link link{fault.port, fault.peer};
  std::vector<PortId> nics = fault.part == Part::nic ? std::vector{fault.port} : fault.members;
  // No result can show which end changes data or loses the link.
  if (fault.part == Part::link && (fault.cause == Cause::corrupt || fault.cause == Cause::flapping))
    nics = {fault.port, fault.peer};
  if (fault.severity != Severity::fault) return add(std::move(fault));
  // One that is named for want of a better peer must stay open to retests.
  const bool stands_in =
      !fault.peer_good && fault.shortfall && fault.shortfall->score > 0 && fabric.rail_of(link.server).ports.size() > 2;
  if (fault.part == Part::link && !stands_in) diagnosis.routes.cut_link(link);
  if (fault.part == Part::leaf_pair) diagnosis.routes.cut_leaf_pair(link);
  const bool lies_between = fault.part == Part::leaf_pair || fault.part == Part::uplinks || fault.part == Part::core;
  for (const PortId port : nics) {
    if (lies_between) {
      if (fault.part != Part::leaf_pair && fault.spells.empty()) diagnosis.routes.cut_uplinks(flows.leaves().of(port));
      continue;
    }
    const bool is_own = fault.part == Part::nic || fault.part == Part::node;
    diagnosis.accounted_for[port] = true;
    diagnosis.statuses[port] = std::max(diagnosis.statuses[port], is_own ? NicStatus::bad : NicStatus::unknown);
  }
  return add(std::move(fault));
}

Diagnosis diagnose(const Fabric& fabric, const RunRecord& evidence, const Flows& flows) {
  const std::size_t port_count = fabric.ports.size();
  Draft draft{fabric,
              evidence,
              flows,
              {.statuses = std::vector(port_count, NicStatus::good),
               .accounted_for = std::vector<bool>(port_count),
               .unused = std::vector<bool>(port_count),
               .routes = {fabric, flows.leaves()}}};
  review_inventories(draft);
  review_bonds(draft);
  review_mishaps(draft);
  explain_corruption(draft);
  explain_link_downs(draft);
  explain_paths(draft);
  explain_reach(draft);
  explain_measurements(draft);
  explain_dips(draft);
  add_doubts(draft);
  blame_arp_settings(draft);
  for (PortId port = 0; port < port_count; ++port) {
    if (draft.good(port) && (!flows.measured(port) || flows.lost(port)))
      draft.diagnosis.statuses[port] = NicStatus::unknown;
  }
  explain_gpu_paths(draft);
  review_nics(draft);
  review_counts(draft);
  review_gpu_links(draft);
  review_gpudirect(draft);
  spare_lesser_nics(draft);
  review_nccl_setup(fabric, draft.diagnosis.conclusions);
  explain_collectives(draft);
  return std::move(draft.diagnosis);
}

// No run is healthy while a NIC that the job would use is unknown. One that reaches nothing is taken for unused only if
// its node has another that is good.
Verdict give_verdict(const Fabric& fabric, Diagnosis& diagnosis) {
  std::vector<Conclusion>& conclusions = diagnosis.conclusions;
  const auto gravest = [&] {
    return std::accumulate(conclusions.begin(), conclusions.end(), Severity::warning,
                           [](Severity so_far, const Conclusion& each) { return std::min(so_far, each.severity); });
  };
  const auto is_good = [&](PortId port) { return diagnosis.statuses[port] == NicStatus::good; };
  const bool explained = gravest() != Severity::warning;
  bool any_good = false;
  for (PortId port = 0; port < fabric.ports.size(); ++port) {
    any_good |= is_good(port);
    if (explained || is_good(port) || !fabric.needed(port)) continue;
    const std::vector<PortId>& own = fabric.ports_of[fabric.node_of(port)];
    if (diagnosis.unused[port] && std::any_of(own.begin(), own.end(), is_good)) continue;
    conclusions.push_back({Severity::untested, Part::nic, Cause::no_peer, port});
  }
  if (!any_good && gravest() == Severity::warning)
    conclusions.push_back({Severity::untested, Part::fabric, Cause::no_peer});
  const Severity severity = gravest();
  return severity == Severity::fault      ? Verdict::faulty
         : severity == Severity::untested ? Verdict::untested
                                          : Verdict::healthy;
}

}  // namespace rdma_probe::judge
