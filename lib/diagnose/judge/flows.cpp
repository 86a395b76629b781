#include "judge/flows.hpp"

#include <cmath>
#include <utility>

#include "node/counters.hpp"

namespace rdma_probe::judge {
namespace {

double packet_count(const Outcome& outcome, const Nic& nic) {
  const double bytes = outcome.bandwidth_gbps.value_or(0) * 1e9 / 8 * outcome.duration_s;
  const int usual_packet_bytes = nic.kind == NicKind::efa ? 8900 : 1500;
  return bytes / outcome.mtu_bytes.value_or(nic.mtu_bytes.value_or(usual_packet_bytes));
}

double loss_share(const Outcome& outcome, double packets, double forgiven_events) {
  const double events = loss_events(outcome);
  return events <= forgiven_events ? 0 : (events - forgiven_events) / (packets + events);
}

}  // namespace

double loss_events(const Outcome& outcome) {
  return static_cast<double>(
      std::max(node::loss_events(outcome.client.counters), node::loss_events(outcome.server.counters)));
}

Flows::Flows(const Fabric& fabric, const RunRecord& evidence)
    : fabric_(fabric),
      evidence_(evidence),
      sweeps_(evidence),
      leaves_(fabric),
      series_(1),
      links_of_(fabric.ports.size()),
      works_(fabric.ports.size()),
      measured_(fabric.ports.size()),
      lossless_(2 * fabric.ports.size()),
      labelled_(fabric.ports.size()),
      lost_(fabric.nodes.size()),
      void_retests_(fabric.ports.size()) {
  link_indexes_.reserve(2 * fabric.ports.size());
  for (const fabric::Port& port : fabric.ports) arp_flux_.push_back(port.arp_flux);
  update();
}

void Flows::update() {
  while (taken_ < evidence_.trials.size()) add(taken_++);
}

const LinkRecord* Flows::find(const Link& link) const {
  const auto found = link_indexes_.find(link.key());
  return found == link_indexes_.end() ? nullptr : &links_[found->second];
}

std::size_t Flows::peer_count(PortId port) const {
  return std::count_if(links_of_[port].begin(), links_of_[port].end(),
                       [&](auto index) { return links_[index].measured; });
}

std::uint32_t Flows::link_index(const Link& link) {
  const auto [place, is_new] = link_indexes_.try_emplace(link.key(), links_.size());
  if (is_new) {
    links_.push_back({link});
    links_of_[link.server].push_back(place->second);
    if (link.client != link.server) links_of_[link.client].push_back(place->second);
  }
  return place->second;
}

void Flows::add(std::uint32_t index) {
  const Measurement& made = evidence_.trials[index].measurement;
  const Outcome& outcome = evidence_.trials[index].outcome;
  const Link link = fabric_.link_of(made);
  for (const PortId port : {link.server, link.client}) {
    if (port == no_port || !fabric_.ports[port].live()) return;
  }
  sweeps_.add(index, link, ran_without_loss(link.server) && ran_without_loss(link.client));
  if (outcome.same_leaf == true) leaves_.join(link);
  if (!outcome.flows.labels.empty()) labelled_[link.server] = labelled_[link.client] = true;
  if (outcome.failed_as(FailureKind::unreachable) && outcome.failure->side)
    arp_flux_[outcome.failure->side == Side::server ? link.server : link.client] = true;
  if (made.purpose == Purpose::gpu_path) gpu_paths_.push_back(index);
  const bool says_nothing_of_nics =
      made.purpose == Purpose::gpu_path || made.purpose == Purpose::control ||
      (made.purpose == Purpose::path && outcome.failure && !outcome.failed_as(FailureKind::unreachable));
  if (says_nothing_of_nics && !outcome.failed_as(FailureKind::agent_lost)) return;
  if (made.shares_nic) add_shared_nic(index);
  if (outcome.failure && !outcome.failed_as(FailureKind::unreachable) && !outcome.failed_as(FailureKind::broken)) {
    if (outcome.failed_as(FailureKind::agent_lost) && outcome.failure->side) {
      lost_[(outcome.failure->side == Side::server ? made.server : made.client).node] = true;
    }
    if (made.retest || made.purpose == Purpose::baseline) {
      ++void_retests_[outcome.failure->side == Side::server ? link.server : link.client];
    }
    // Where the checks are unknown, a link that came to be measured had passed its own.
    if (!evidence_.complete && made.purpose == Purpose::measure && !made.retest)
      add_reach(index, link, link_index(link));
    return mishaps_.push_back(index);
  }
  const std::uint32_t record = link_index(link);
  ++links_[record].uses;
  links_[record].on_two_leaves |= outcome.same_leaf == false;
  if (made.purpose == Purpose::reach || !links_[record].reached) add_reach(index, link, record);
  if (made.is_check() || !links_[record].reached || made.shares_nic) return;

  links_[record].measured = true;
  const auto add_score = [&](Metric metric, double score) {
    add_flow(series_of(made, metric), index, link, record, score);
  };
  const auto add_inverse = [&](Metric metric, double figure) {
    add_score(metric, inverse_score(metric, figure, evidence_.policy));
  };
  if (outcome.failure) return add_score(is_latency(made.test) ? Metric::median_latency : Metric::bandwidth, 0);
  measured_[link.server] = measured_[link.client] = true;
  if (outcome.bandwidth_gbps) {
    add_score(Metric::bandwidth, *outcome.bandwidth_gbps);
    if (!loses_packets(outcome)) {
      note_lossless(2 * link.client);
      note_lossless(2 * link.server + 1);
    }
    // One loss is forgiven, since it would weigh heavily in a short measurement. But on a slow link a steady figure can
    // come before enough packets have passed to show a loss rate, and then one loss is reason for a retest.
    const double packets = packet_count(outcome, fabric_.ports[link.client].nic());
    const bool few_packets = outcome.steady == true && packets * evidence_.policy.loss_allowance_share < 1;
    add_inverse(Metric::loss, loss_share(outcome, packets, few_packets && !made.retest ? 0 : 1));
    Flow& flow = series_of(made, Metric::loss).flows.back();
    flow.packets = static_cast<float>(packets);
    flow.had_losses = loses_packets(outcome);
  } else if (outcome.latency_us) {
    add_inverse(Metric::median_latency, outcome.latency_us->median);
    add_inverse(Metric::least_latency, outcome.latency_us->min);
  }
}

void Flows::note_lossless(HalfId half) {
  if (lossless_[half]) return;
  lossless_[half] = true;
  if (!ran_without_loss(port_of(half))) return;
  for (const std::uint32_t index : links_of_[port_of(half)]) {
    const Link& link = links_[index].link;
    if (ran_without_loss(link.other(port_of(half)))) sweeps_.clear_nics(link);
  }
}

// The first measurement or sweep of a link that was never checked is its reach check too.
void Flows::add_reach(std::uint32_t index, const Link& link, std::uint32_t record) {
  const Trial& trial = evidence_.trials[index];
  const bool is_check = trial.measurement.purpose == Purpose::reach;
  const bool failed = is_check ? trial.outcome.failure.has_value() : trial.outcome.failed_as(FailureKind::unreachable);
  LinkRecord& known = links_[record];
  // Where the other checks are unknown, this stands for all the tries of a planned link: two if it failed, but for a
  // matrix's cells across rails.
  const bool stands_for_all = !evidence_.complete;
  const int tries = stands_for_all && is_check && failed && (trial.rail || evidence_.mode != Mode::matrix) ? 2 : 1;
  known.planned |= (is_check || stands_for_all) && !trial.measurement.retest;
  if (failed) {
    known.failures = std::min(known.failures + tries, 2);
    known.last_failure = index;
  } else {
    known.reached = works_[link.server] = works_[link.client] = true;
  }
  for (int done = 0; done < tries; ++done) {
    add_flow(series_.front(), index, link, record, failed ? 0 : 1);
    series_.front().flows.back().retest |= !is_check || done > 0;
  }
}

// Two flows through one NIC at once show what it can carry where no single peer is fast enough to. All their bytes
// over the whole span is a lower bound, however well they overlapped.
void Flows::add_shared_nic(std::uint32_t index) {
  if (!first_of_two_ || *first_of_two_ + 1 != index) return void(first_of_two_ = index);
  first_of_two_.reset();
  const Trial& trial = evidence_.trials[index];
  const Outcome& one = evidence_.trials[index - 1].outcome;
  const Outcome& two = trial.outcome;
  const bool serves = evidence_.trials[index - 1].measurement.server == trial.measurement.server;
  const PortId port = fabric_.id_of(serves ? trial.measurement.server : trial.measurement.client);
  Series& series = series_of(trial.measurement, Metric::bandwidth);
  const HalfId half = port * 2 + (series.directed && serves != series.pulls() ? 1 : 0);
  for (Flow& flow : series.flows) flow.repeated |= flow.from == flow.to && port_of(flow.from) == port;
  if (!serves && evidence_.trials[index - 1].measurement.client != trial.measurement.client) return;
  if (!one.bandwidth_gbps || !two.bandwidth_gbps || !one.at_s || !two.at_s) return;

  const double span_s =
      std::max(*one.at_s + one.duration_s, *two.at_s + two.duration_s) - std::min(*one.at_s, *two.at_s);
  const double gbps = (*one.bandwidth_gbps * one.duration_s + *two.bandwidth_gbps * two.duration_s) / span_s;
  if (!(span_s > 0)) return;
  add_flow(series, index, {port, port}, link_index({port, port}), gbps);
  Flow& flow = series.flows.back();
  flow.from = flow.to = half;
  flow.from_busy = flow.to_busy = false;
}

// A retest may have larger messages, but only where the user left the size open.
Series& Flows::series_of(const Measurement& made, Metric metric) {
  const PlanSettings& settings = evidence_.settings;
  const auto key = [&](const Measurement& each) {
    return std::tuple(each.test, each.transport, settings.sizes_bytes.empty() ? 0 : each.size_bytes,
                      settings.gpu_memory && each.purpose == Purpose::measure);
  };
  for (Series& series : series_) {
    if (series.metric == metric && key(series.example) == key(made)) return series;
  }
  const bool directed = !is_latency(made.test) && !settings.bidirectional && verb_of(made.test) != Verb::atomic;
  return series_.emplace_back(Series{metric, made, directed});
}

void Flows::add_flow(Series& series, std::uint32_t index, const Link& link, std::uint32_t record, double score) {
  const Measurement& made = evidence_.trials[index].measurement;
  const Outcome& outcome = evidence_.trials[index].outcome;
  const EndFacts& sender = series.pulls() ? outcome.server : outcome.client;
  const EndFacts& receiver = series.pulls() ? outcome.client : outcome.server;
  const double tolerated_gbps = evidence_.policy.busy_share * outcome.bandwidth_gbps.value_or(0);
  Flow flow{.from = (series.pulls() ? link.server : link.client) * 2, .trial = index};
  flow.to = series.opposite(flow.from, link.other(port_of(flow.from)));
  flow.path = record * 2 + (series.directed && port_of(flow.from) > port_of(flow.to) ? 1 : 0);
  flow.at_s = static_cast<float>(outcome.at_s.value_or(0));
  flow.delay_us = static_cast<float>(outcome.delay_us.value_or(0));
  flow.tried_flows = made.is_check() ? std::min<std::size_t>(outcome.flows.labels.size(), UINT8_MAX) : 0;
  flow.score = score;
  flow.foreign_gbps = static_cast<float>(std::max(sender.foreign_gbps, receiver.foreign_gbps).value_or(0));
  flow.retest = made.retest;
  flow.accuses = made.purpose != Purpose::baseline;
  flow.unsteady = outcome.steady == false;
  if (series.metric == Metric::bandwidth && outcome.steady == true && !made.retest)
    flow.margin = static_cast<float>(outcome.uncertainty_percent.value_or(0) / 100);
  flow.limited = sender.limit || receiver.limit;
  flow.from_busy = sender.foreign_gbps > tolerated_gbps;
  flow.to_busy = receiver.foreign_gbps > tolerated_gbps;
  if (series.metric == Metric::reach) return series.flows.push_back(flow);

  const Configuration configuration{made.qps, made.size_bytes, made.retest};
  auto& known = series.configurations;
  flow.configuration = std::find(known.begin(), known.end(), configuration) - known.begin();
  if (flow.configuration == known.size()) known.push_back(configuration);

  series.last_on_path.resize(std::max(series.last_on_path.size(), 2 * links_.size()));
  const std::uint32_t same_way = std::exchange(series.last_on_path[flow.path], series.flows.size() + 1);
  if (same_way != 0) flow.repeated = series.flows[same_way - 1].repeated = true;
  if (const std::uint32_t last = same_way != 0 ? same_way : series.last_on_path[flow.path ^ 1]) {
    const Flow& earlier = series.flows[last - 1];
    const bool alike = known[earlier.configuration].qps == made.qps && !earlier.busy() && !flow.busy();
    if (alike && score * earlier.score > 0)
      flow.scatter = static_cast<float>(2 * std::abs(score - earlier.score) / (score + earlier.score));
  }
  series.flows.push_back(flow);
}

}  // namespace rdma_probe::judge
