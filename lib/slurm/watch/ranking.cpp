#include "watch/ranking.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"
#include "watch/movement.hpp"
#include "watch/tcp_losses.hpp"

namespace rdma_probe::watch {
namespace {

// One NIC, with the figures that it is compared by.
struct Subject {
  const std::string* node = nullptr;
  const NicSample* nic = nullptr;
  std::optional<TcpLoss> tcp;
  std::optional<double> gbps;  // both directions together
  bool idle = false;
  double packets = 1;  // an estimate where they are not counted, and then never shown
  std::uint64_t losses = 0;
  double loss_share = 0;
};

// NICs of one kind and model that carry traffic.
struct LikeNics {
  std::vector<const Subject*> members;
  double good_loss_share = 0;
  double median_loss_share = 0;
  std::optional<double> median_loss_percent;        // of those whose packets are counted
  std::map<std::string, double> median_per_packet;  // of each congestion counter
};

// The NICs of one name. A job may well load one rail more than another, so throughput is compared only within it.
struct SameRail {
  std::vector<double> gbps;
  std::optional<double> median_gbps;  // absent where the job hardly uses it, or there are too few to have a usual rate
};

struct Judgement {
  NicStatus status = NicStatus::ok;
  double severity = 0;  // orders NICs of one status
  std::optional<std::string> reason;
};

double lower_quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

std::uint64_t moved(const NicSample& nic, const std::string& counter) {
  const auto found = nic.counters.find(counter);
  return found != nic.counters.end() ? found->second : 0;
}

std::optional<double> loss_percent(const Subject& subject) {
  const NicSample& nic = *subject.nic;
  if (subject.tcp) return 100 * subject.tcp->share;
  if (!nic.retries || nic.retries->at_least || !nic.packets || *nic.packets == 0) return std::nullopt;
  return 100 * static_cast<double>(nic.retries->count) / static_cast<double>(*nic.packets);
}

std::vector<Subject> subjects_of(const JobSample& sample, const Policy& policy) {
  std::vector<Subject> subjects;
  std::vector<const NicSample*> nics;
  for (const NodeSample& node : sample.nodes) {
    for (const NicSample& nic : node.nics) {
      subjects.push_back({&node.node, &nic});
      nics.push_back(&nic);
    }
  }
  const auto losses = tcp_losses(nics, policy);
  double most_packets = 0;
  for (const NicSample* nic : nics)
    most_packets = std::max(most_packets, static_cast<double>(nic->packets.value_or(0)));
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    constexpr double small_packet_bytes = 1500;
    Subject& subject = subjects[i];
    const NicSample& nic = *subject.nic;
    if (nic.send_gbps && nic.receive_gbps) subject.gbps = *nic.send_gbps + *nic.receive_gbps;
    subject.idle = subject.gbps ? *subject.gbps < idle_gbps : nic.packets == 0U || !nic.was_active;
    // Both estimates are on the high side, so they never make a NIC look lossier than it is.
    const double estimate = subject.gbps ? *subject.gbps * 1e9 / 8 * nic.span_s / small_packet_bytes : most_packets;
    subject.packets = nic.packets ? static_cast<double>(*nic.packets) : estimate;
    subject.tcp = losses[i];
    if (subject.tcp) {
      subject.losses = subject.tcp->own_lost_packets;
      subject.loss_share = subject.tcp->stalled ? 1 : subject.tcp->own_share;
    } else if (nic.retries && subject.packets > 0) {
      subject.losses = nic.retries->count;
      subject.loss_share = static_cast<double>(subject.losses) / subject.packets;
    }
    subject.packets = std::max(subject.packets, 1.0);
  }
  return subjects;
}

void summarise(LikeNics& like) {
  std::vector<double> shares;
  std::vector<double> percents;
  std::map<std::string, std::vector<double>> per_packet;
  for (const Subject* member : like.members) {
    shares.push_back(member->loss_share);
    if (const auto percent = loss_percent(*member)) percents.push_back(*percent);
    for (const auto& [name, count] : member->nic->counters) {
      if (node::counter_meaning(name).kind == node::CounterClass::congestion)
        per_packet[name].push_back(static_cast<double>(count) / member->packets);
    }
  }
  // A lossy NIC makes all its partners resend, so even the median NIC may show losses.
  like.good_loss_share = lower_quantile(shares, 0.25);
  like.median_loss_share = lower_quantile(shares, 0.5);
  if (percents.size() > 1) like.median_loss_percent = lower_quantile(percents, 0.5);
  for (auto& [name, values] : per_packet) {
    values.resize(like.members.size());
    like.median_per_packet[name] = lower_quantile(values, 0.5);
  }
}

class Peers {
 public:
  Peers(const std::vector<Subject>& subjects, const Policy& policy) {
    constexpr std::size_t fewest_on_a_rail = 3;
    for (const Subject& subject : subjects) {
      LikeNics& like = like_[{subject.nic->kind, subject.nic->model_id}];
      SameRail& rail = rails_[{subject.nic->device, subject.nic->port}];
      if (!subject.idle && subject.nic->span_s > 0) like.members.push_back(&subject);
      if (subject.gbps) rail.gbps.push_back(*subject.gbps);
    }
    for (auto& entry : like_) summarise(entry.second);
    double busiest_gbps = 0;
    for (const auto& entry : rails_) busiest_gbps = std::max(busiest_gbps, lower_quantile(entry.second.gbps, 0.5));
    for (auto& [name, rail] : rails_) {
      const double median = lower_quantile(rail.gbps, 0.5);
      if (rail.gbps.size() >= fewest_on_a_rail && median >= std::max(idle_gbps, policy.busy_share * busiest_gbps))
        rail.median_gbps = median;
    }
  }

  const LikeNics& like(const NicSample& nic) const { return like_.at({nic.kind, nic.model_id}); }
  std::optional<double> rail_gbps(const NicSample& nic) const { return rails_.at({nic.device, nic.port}).median_gbps; }

 private:
  std::map<std::pair<NicKind, std::uint32_t>, LikeNics> like_;
  std::map<std::pair<std::string, int>, SameRail> rails_;
};

// "symbol_error +812". Counters that did not count towards the status, such as out_of_buffer, are never named.
std::string busiest_counter(const NicSample& nic, node::CounterClass kind) {
  std::pair<std::uint64_t, std::string> most;
  for (const auto& [name, count] : nic.counters) {
    if (node::counter_meaning(name).kind == kind && node::counts_lost_packets(name))
      most = std::max(most, {count, name});
  }
  return fmt::format("{} +{}", most.second, most.first);
}

std::string losses_in_words(const Subject& subject, const std::vector<Subject>& all) {
  if (!subject.tcp) return busiest_counter(*subject.nic, node::CounterClass::retry);
  const TcpLoss& tcp = *subject.tcp;
  const char* verb = tcp.stalled ? "stalled" : "loses";
  if (tcp.lossy_partners > 1) return fmt::format("{} with {} peers", verb, tcp.lossy_partners);
  if (!tcp.worst_partner) return "TCP resends";
  return fmt::format("{} with {} {}", verb, *all[*tcp.worst_partner].node, all[*tcp.worst_partner].nic->device);
}

std::optional<Judgement> judge_link(const Subject& subject, const Peers& peers) {
  const NicSample& nic = *subject.nic;
  if (!nic.is_active && nic.was_active) return Judgement{NicStatus::down, 2, "went down"};
  if (!nic.is_active && peers.rail_gbps(nic)) return Judgement{NicStatus::down, 1, "is down, and its peers are in use"};
  if (const std::uint64_t times = moved(nic, "link_downed"); times > 0 && nic.was_active)
    return Judgement{NicStatus::down, 0, fmt::format("link_downed +{}", times)};
  const std::uint64_t errors = nic.errors ? nic.errors->count : 0;
  if (errors < fewest_telling_events && moved(nic, "pcie_fatal_errors") + moved(nic, "link_error_recovery") == 0)
    return std::nullopt;
  return Judgement{NicStatus::errors, static_cast<double>(errors), busiest_counter(nic, node::CounterClass::error)};
}

std::optional<NicStatus> judge_losses(const Subject& subject, const LikeNics& like, const Policy& policy) {
  if (subject.tcp && subject.tcp->stalled) return NicStatus::lossy;
  if (subject.losses < fewest_telling_events) return std::nullopt;
  // The baseline is capped, so that a NIC is still lossy where all its peers are too.
  const double baseline = std::min(like.good_loss_share, policy.loss_allowance_share);
  if (subject.loss_share > policy.excess_factor * baseline + policy.loss_allowance_share) return NicStatus::lossy;
  if (subject.loss_share > policy.excess_factor * like.median_loss_share) return NicStatus::resending;
  return std::nullopt;
}

// The counters have units of their own (frames, ticks, packets), so each is compared only with itself.
std::optional<Judgement> judge_congestion(const Subject& subject, const LikeNics& like, const Policy& policy) {
  std::optional<Judgement> worst;
  for (const auto& [name, count] : subject.nic->counters) {
    if (count < fewest_telling_events || node::counter_meaning(name).kind != node::CounterClass::congestion) continue;
    const auto usual = like.median_per_packet.find(name);
    const double limit = policy.excess_factor * (usual != like.median_per_packet.end() ? usual->second : 0) +
                         (counts_pause_frames(name) ? 0 : policy.loss_allowance_share);
    const double per_packet = static_cast<double>(count) / subject.packets;
    if (per_packet > limit && (!worst || per_packet > worst->severity))
      worst = Judgement{NicStatus::congested, per_packet, fmt::format("{} +{}", name, count)};
  }
  return worst;
}

Judgement judge_nic(const Subject& subject, const std::vector<Subject>& all, const Peers& peers, const Policy& policy) {
  const NicSample& nic = *subject.nic;
  const LikeNics& like = peers.like(nic);
  if (const auto judgement = judge_link(subject, peers)) return *judgement;
  if (const auto status = judge_losses(subject, like, policy))
    return {*status, subject.loss_share, losses_in_words(subject, all)};
  if (const auto judgement = judge_congestion(subject, like, policy)) return *judgement;
  const bool partner_loses = subject.tcp && subject.tcp->lost_packets >= subject.losses + fewest_telling_events;
  const auto reason = partner_loses ? std::optional(losses_in_words(subject, all)) : std::nullopt;
  const auto usual_gbps = peers.rail_gbps(nic);
  if (usual_gbps && subject.gbps && *subject.gbps < policy.noisy_share * *usual_gbps)
    return {NicStatus::slow, -*subject.gbps / *usual_gbps, reason};
  if (subject.idle) return {NicStatus::idle};
  if (!subject.gbps && !nic.packets) return {NicStatus::unknown};
  // Whatever little went wrong comes first, and then the least throughput.
  const auto events = static_cast<double>((subject.tcp ? subject.tcp->lost_packets : subject.losses) +
                                          (nic.errors ? nic.errors->count : 0));
  return {NicStatus::ok, events > 0 ? events : -subject.gbps.value_or(0) / usual_gbps.value_or(idle_gbps), reason};
}

RankedNic ranked_nic(const Subject& subject, const Judgement& judgement, const Peers& peers) {
  const NicSample& nic = *subject.nic;
  const auto usual_gbps = peers.rail_gbps(nic);
  return {.node = *subject.node,
          .device = nic.device,
          .port = nic.port,
          .status = judgement.status,
          .reason = judgement.reason,
          .errors = nic.errors,
          .retries = subject.tcp ? EventCount{subject.tcp->lost_packets} : nic.retries,
          .loss_percent = loss_percent(subject),
          .peer_loss_percent = peers.like(nic).median_loss_percent,
          .pause_frames = nic.pause_frames,
          .send_gbps = nic.send_gbps,
          .receive_gbps = nic.receive_gbps,
          .peer_percent = usual_gbps && subject.gbps ? std::optional(100 * *subject.gbps / *usual_gbps) : std::nullopt,
          .counters = nic.counters,
          .notes = nic.notes};
}

}  // namespace

std::size_t Ranking::count(NicStatus status) const {
  return std::count_if(nics.begin(), nics.end(), [&](const RankedNic& nic) { return nic.status == status; });
}

ExitStatus Ranking::verdict() const {
  if (!nics.empty() && is_fault(nics.front().status)) return ExitStatus::fault;
  const bool complete = absent_nodes.empty() && count(NicStatus::unknown) == 0 && count(NicStatus::idle) < nics.size();
  return complete ? ExitStatus::healthy : ExitStatus::untested;
}

Ranking rank_nics(const JobSample& sample, const Policy& policy) {
  const std::vector<Subject> subjects = subjects_of(sample, policy);
  const Peers peers(subjects, policy);
  std::vector<Judgement> judgements;
  judgements.reserve(subjects.size());
  for (const Subject& subject : subjects) judgements.push_back(judge_nic(subject, subjects, peers, policy));
  std::vector<std::size_t> order(subjects.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t left, std::size_t right) {
    const auto key = [&](std::size_t i) { return std::pair(judgements[i].status, -judgements[i].severity); };
    return key(left) != key(right) ? key(left) < key(right) : natural_less(*subjects[left].node, *subjects[right].node);
  });
  Ranking ranking{sample.job, sample.interval_s, sample.nodes.size(), {}, sample.absent_nodes};
  ranking.nics.reserve(order.size());
  for (const std::size_t i : order) ranking.nics.push_back(ranked_nic(subjects[i], judgements[i], peers));
  return ranking;
}

}  // namespace rdma_probe::watch
