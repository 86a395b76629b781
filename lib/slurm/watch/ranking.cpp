#include "watch/ranking.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "report/wording.hpp"
#include "watch/headroom.hpp"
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
  Reach reach;
  Headroom room;
};

struct Judgement {
  NicStatus status = NicStatus::ok;
  double severity = 0;  // orders NICs of one status
  std::optional<std::string> reason;
  // A NIC that fell short in every burst comes before those that only stand out.
  enum class Weight : std::uint8_t {
    fault,
    suspicion,
    hint
  } weight = status <= NicStatus::lossy ? Weight::fault : Weight::hint;
};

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

std::vector<Subject> subjects_of(const JobSample& sample, const JobNics& nics, const std::vector<Reach>& reach,
                                 const Policy& policy) {
  std::vector<Subject> subjects;
  double most_packets = 0;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    subjects.push_back({.node = &nics.node_of(i), .nic = &nics[i], .gbps = nics[i].gbps(), .reach = reach[i]});
    most_packets = std::max(most_packets, static_cast<double>(nics[i].packets.value_or(0)));
  }
  for (const BurstGroup& group : sample.burst_groups) {
    std::vector<Headroom> rooms = judge_headroom(group, nics, policy);
    for (std::size_t place = 0; place < rooms.size(); ++place)
      subjects[group.nics[place]].room = std::move(rooms[place]);
  }
  const auto losses = tcp_losses(nics, policy);
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    constexpr double small_packet_bytes = 1500;
    Subject& subject = subjects[i];
    const NicSample& nic = *subject.nic;
    subject.idle = subject.gbps ? *subject.gbps < idle_gbps : nic.packets == 0U || !nic.was_active;
    // Both estimates are on the high side, so they never make a NIC look lossier than it is.
    const double estimate = subject.gbps ? *subject.gbps * 1e9 / 8 * nic.span_s / small_packet_bytes : most_packets;
    subject.packets = nic.packets ? static_cast<double>(*nic.packets) : estimate;
    subject.tcp = losses[i];
    if (subject.tcp) {
      subject.losses = subject.tcp->own_lost_packets;
      subject.loss_share = subject.tcp->own_share;
    } else if (nic.retries && subject.packets > 0) {
      subject.losses = nic.retries->count;
      subject.loss_share = static_cast<double>(subject.losses) / subject.packets;
    }
    subject.packets = std::max(subject.packets, 1.0);
  }
  return subjects;
}

class Peers {
 public:
  Peers(const std::vector<Subject>& subjects, const Policy& policy) {
    std::set<std::string> congestion_counters;
    for (const Subject& subject : subjects) {
      if (subject.gbps) gbps_.add(rail_of(*subject.nic), *subject.gbps);
      for (const auto& counter : subject.nic->counters) {
        if (node::counter_meaning(counter.first).kind == node::CounterClass::congestion)
          congestion_counters.insert(counter.first);
      }
    }
    for (const Subject& subject : subjects) {
      const NicSample& nic = *subject.nic;
      least_used_gbps_ = std::max(least_used_gbps_, policy.busy_share * gbps_.quantile(rail_of(nic), 0.5).value_or(0));
      if (subject.idle || nic.span_s <= 0) continue;
      loss_shares_.add(model_of(nic), subject.loss_share);
      if (const auto percent = loss_percent(subject)) loss_percents_.add(model_of(nic), *percent);
      for (const std::string& name : congestion_counters)
        per_packet_.add({model_of(nic), name}, static_cast<double>(moved(nic, name)) / subject.packets);
    }
  }

  // These are of the NICs of its kind and model that carry traffic.
  double loss_share(const NicSample& nic, double rank_share) const {
    return loss_shares_.quantile(model_of(nic), rank_share).value_or(0);
  }
  double median_per_packet(const NicSample& nic, const std::string& counter) const {
    return per_packet_.quantile({model_of(nic), counter}, 0.5).value_or(0);
  }
  std::optional<double> median_loss_percent(const NicSample& nic) const {
    return loss_percents_.count(model_of(nic)) > 1 ? loss_percents_.quantile(model_of(nic), 0.5) : std::nullopt;
  }

  // A job may well load one rail more than another, so throughput is compared only among the NICs of one name. It is
  // absent where the job hardly uses them, or there are too few to have a usual rate.
  std::optional<double> rail_gbps(const NicSample& nic) const {
    constexpr std::size_t fewest_on_a_rail = 3;
    const std::optional<double> median = gbps_.quantile(rail_of(nic), 0.5);
    return gbps_.count(rail_of(nic)) >= fewest_on_a_rail && median >= least_used_gbps_ ? median : std::nullopt;
  }

 private:
  using Model = std::pair<NicKind, std::uint32_t>;
  using Rail = std::pair<std::string_view, int>;
  static Model model_of(const NicSample& nic) { return {nic.kind, nic.model_id}; }
  static Rail rail_of(const NicSample& nic) { return {nic.device, nic.port}; }

  PeerFigures<Rail> gbps_;
  PeerFigures<Model> loss_shares_;
  PeerFigures<Model> loss_percents_;
  PeerFigures<std::pair<Model, std::string>> per_packet_;
  double least_used_gbps_ = idle_gbps;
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

std::string losses_in_words(const Subject& subject, const JobNics& nics) {
  if (!subject.tcp) return busiest_counter(*subject.nic, node::CounterClass::retry);
  const TcpLoss& tcp = *subject.tcp;
  if (tcp.lossy_partners > 1) return fmt::format("loses with {} peers", tcp.lossy_partners);
  return tcp.worst_partner ? "loses with " + nics.label(*tcp.worst_partner) : "TCP resends";
}

std::optional<std::string> silence_in_words(const Subject& subject, const JobNics& nics) {
  const std::set<std::size_t>& peers = subject.reach.silent_peers;
  if (peers.empty()) return std::nullopt;
  return "cut off from " + (peers.size() > 1 ? fmt::format("{} NICs", peers.size()) : nics.label(*peers.begin()));
}

std::optional<Judgement> judge_peaks(const Headroom& room) {
  if (room.standing < Headroom::Standing::suspect) return std::nullopt;
  const double share = room.share.value_or(0);
  const char* verb = !room.falls_short[1] ? "sends" : !room.falls_short[0] ? "receives" : "carries";
  return Judgement{NicStatus::slow, -share, fmt::format("{} at most {:.0f}% of peers' peak", verb, 100 * share),
                   room.standing == Headroom::Standing::slow ? Judgement::Weight::fault : Judgement::Weight::suspicion};
}

std::optional<Judgement> judge_link(const Subject& subject, const JobNics& nics, const Peers& peers) {
  const NicSample& nic = *subject.nic;
  if (!nic.is_active && nic.was_active) return Judgement{NicStatus::down, 2, "went down"};
  if (!nic.is_active && peers.rail_gbps(nic)) return Judgement{NicStatus::down, 1, "is down, and its peers are in use"};
  if (const std::uint64_t times = moved(nic, "link_downed"); times > 0 && nic.was_active)
    return Judgement{NicStatus::down, 0, fmt::format("link_downed +{}", times)};
  if (subject.reach.unreachable && !nic.is_active) return Judgement{NicStatus::down, 1, "is down"};
  if (subject.reach.unreachable)
    return Judgement{NicStatus::unreachable, static_cast<double>(subject.reach.silent_peers.size()),
                     silence_in_words(subject, nics)};
  const std::uint64_t errors = nic.errors ? nic.errors->count : 0;
  if (errors < fewest_telling_events && moved(nic, "pcie_fatal_errors") + moved(nic, "link_error_recovery") == 0)
    return std::nullopt;
  return Judgement{NicStatus::errors, static_cast<double>(errors), busiest_counter(nic, node::CounterClass::error)};
}

std::optional<NicStatus> judge_losses(const Subject& subject, const Peers& peers, const Policy& policy) {
  if (subject.losses < fewest_telling_events) return std::nullopt;
  // A lossy NIC makes all its partners resend, so even the median NIC may show losses. The baseline is capped, so that
  // a NIC is still lossy where all its peers are too.
  const double baseline = std::min(peers.loss_share(*subject.nic, 0.25), policy.loss_allowance_share);
  if (subject.loss_share > policy.excess_factor * baseline + policy.loss_allowance_share) return NicStatus::lossy;
  if (subject.loss_share > policy.excess_factor * peers.loss_share(*subject.nic, 0.5)) return NicStatus::resending;
  return std::nullopt;
}

// The counters have units of their own (frames, ticks, packets), so each is compared only with itself.
std::optional<Judgement> judge_congestion(const Subject& subject, const Peers& peers, const Policy& policy) {
  std::optional<Judgement> worst;
  for (const auto& [name, count] : subject.nic->counters) {
    if (count < fewest_telling_events || node::counter_meaning(name).kind != node::CounterClass::congestion) continue;
    const double limit = policy.excess_factor * peers.median_per_packet(*subject.nic, name) +
                         (counts_pause_frames(name) ? 0 : policy.loss_allowance_share);
    const double per_packet = static_cast<double>(count) / subject.packets;
    if (per_packet > limit && (!worst || per_packet > worst->severity))
      worst = Judgement{NicStatus::congested, per_packet, fmt::format("{} +{}", name, count)};
  }
  return worst;
}

Judgement judge_nic(const Subject& subject, bool is_unused_rdma, const JobNics& nics, const Peers& peers,
                    const Policy& policy) {
  const NicSample& nic = *subject.nic;
  if (const auto judgement = judge_link(subject, nics, peers)) return *judgement;
  const auto losing = judge_losses(subject, peers, policy);
  if (const auto judgement = judge_peaks(subject.room); judgement && losing != NicStatus::lossy) return *judgement;
  if (losing) return {*losing, subject.loss_share, losses_in_words(subject, nics)};
  if (const auto judgement = judge_congestion(subject, peers, policy)) return *judgement;
  const bool partner_loses = subject.tcp && subject.tcp->lost_packets >= subject.losses + fewest_telling_events;
  const auto reason = partner_loses ? std::optional(losses_in_words(subject, nics)) : silence_in_words(subject, nics);
  const auto usual_gbps = peers.rail_gbps(nic);
  const bool has_room = subject.room.standing == Headroom::Standing::good;
  if (usual_gbps && subject.gbps && *subject.gbps < policy.noisy_share * *usual_gbps && !has_room)
    return {NicStatus::slow, -*subject.gbps / *usual_gbps, reason};
  if (is_unused_rdma) return {NicStatus::rdma_unused};
  if (subject.idle && !reason) return {NicStatus::idle};
  if (!subject.gbps && !nic.packets) return {NicStatus::unknown};
  // First comes a peak that fell short, then whatever little went wrong, and then the least throughput.
  if (subject.room.share && (subject.room.falls_short[0] || subject.room.falls_short[1]))
    return {NicStatus::ok, std::numeric_limits<double>::max() * (1 - *subject.room.share), reason};
  const auto events = static_cast<double>((subject.tcp ? subject.tcp->lost_packets : subject.losses) +
                                          (nic.errors ? nic.errors->count : 0) + subject.reach.silent_peers.size());
  return {NicStatus::ok, events > 0 ? events : -subject.gbps.value_or(0) / usual_gbps.value_or(idle_gbps), reason};
}

RankedNic ranked_nic(const Subject& subject, const Judgement& judgement, const Peers& peers) {
  const NicSample& nic = *subject.nic;
  const auto usual_gbps = peers.rail_gbps(nic);
  const Headroom& room = subject.room;
  return {.node = *subject.node,
          .device = nic.device,
          .port = nic.port,
          .status = judgement.status,
          .fault = judgement.weight == Judgement::Weight::fault,
          .reason = judgement.reason,
          .errors = nic.errors,
          .retries = subject.tcp ? EventCount{subject.tcp->lost_packets} : nic.retries,
          .loss_percent = loss_percent(subject),
          .peer_loss_percent = peers.median_loss_percent(nic),
          .pause_frames = nic.pause_frames,
          .send_gbps = nic.send_gbps,
          .receive_gbps = nic.receive_gbps,
          .peer_percent = usual_gbps && subject.gbps ? std::optional(100 * *subject.gbps / *usual_gbps) : std::nullopt,
          .peak_gbps = room.share ? std::optional(std::min(room.peak_gbps[0], room.peak_gbps[1])) : std::nullopt,
          .peak_percent = room.share ? std::optional(100 * *room.share) : std::nullopt,
          .counters = nic.counters,
          .notes = nic.notes};
}

std::string why_job_is_quiet(const JobSample& sample, const Ranking& ranking) {
  std::string text = ranking.count(NicStatus::idle) == ranking.nics.size() ? "no NIC carried traffic"
                                                                           : "the job's nodes sent each other nothing";
  if (std::ranges::any_of(sample.reach_checks, &ReachCheck::reached)) text += ", although they reach each other";
  return text + (sample.nccl ? ", and NCCL awaits no rank" : ", and no NCCL status port of the job was found") +
         "; try a longer --interval";
}

// Healthy takes proof that no NIC which the job loads holds it back.
std::optional<std::string> why_untested(const JobSample& sample, const JobNics& nics,
                                        const std::vector<Subject>& subjects, const Ranking& ranking) {
  using report::counted;
  if (ranking.hang) return ranking.hang->reason + "; traffic still flows, so the job may only be slow";
  if (nics.leaves_rdma_unused()) {
    std::set<std::string> used;
    for (std::size_t nic = 0; nic < nics.size(); ++nic) {
      if (!nics[nic].is_rdma() && nics.is_loaded(nic)) used.insert(nics[nic].device);
    }
    return fmt::format(
        "rdma-unused: the job sends over {}, and leaves {} idle; check NCCL_NET, NCCL_IB_DISABLE and "
        "NCCL_IB_HCA, and that its container has the RDMA devices",
        join({used.begin(), used.end()}, ", "), counted(ranking.count(NicStatus::rdma_unused), "RDMA NIC"));
  }
  for (std::size_t nic = 0; nic < nics.size(); ++nic) {
    if (subjects[nic].room.standing == Headroom::Standing::suspect)
      return fmt::format("{} fell short in its bursts, but that proves no fault yet; watch again", nics.label(nic));
  }
  if (!sample.absent_nodes.empty())
    return fmt::format("no fault seen, but {} gave no answer", counted(sample.absent_nodes.size(), "node"));
  if (const std::size_t unknown = ranking.count(NicStatus::unknown); unknown > 0)
    return fmt::format("no fault seen, but the traffic of {} is not known", counted(unknown, "NIC"));
  if (sample.nccl && !sample.nccl->answered)
    return "NCCL's status port does not answer, so the job's processes may be stopped";
  if (sample.nccl && sample.nccl->has_errors) return "NCCL reports an error; `ncclras` on one of the nodes shows it";
  for (std::size_t nic = 0; nic < nics.size(); ++nic) {
    if (subjects[nic].reach.in_doubt)
      return fmt::format("{} failed a reach check, as it also would behind a firewall; scan the nodes",
                         nics.label(nic));
  }
  if (nics.is_quiet()) return why_job_is_quiet(sample, ranking);
  for (std::size_t nic = 0; nic < nics.size(); ++nic) {
    const Headroom& room = subjects[nic].room;
    if (nics.is_loaded(nic) && room.standing != Headroom::Standing::good)
      return fmt::format("no fault seen, but {} is not proved to be fast: {}", nics.label(nic), room.why_unproved);
  }
  return std::nullopt;
}

}  // namespace

std::size_t Ranking::count(NicStatus status) const {
  return std::count_if(nics.begin(), nics.end(), [&](const RankedNic& nic) { return nic.status == status; });
}

Ranking rank_nics(const JobSample& sample, const Policy& policy) {
  const JobNics nics(sample, policy);
  const std::vector<Reach> reach = judge_reach(nics, sample.reach_checks, policy);
  const std::vector<Subject> subjects = subjects_of(sample, nics, reach, policy);
  const Peers peers(subjects, policy);
  std::vector<Judgement> judgements;
  judgements.reserve(subjects.size());
  for (std::size_t i = 0; i < subjects.size(); ++i)
    judgements.push_back(judge_nic(subjects[i], nics.is_unused_rdma(i), nics, peers, policy));
  std::vector<std::size_t> order(subjects.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t left, std::size_t right) {
    const auto key = [&](std::size_t i) {
      return std::tuple(judgements[i].weight, judgements[i].status, -judgements[i].severity);
    };
    return key(left) != key(right) ? key(left) < key(right) : natural_less(*subjects[left].node, *subjects[right].node);
  });
  Ranking ranking{sample.job, sample.interval_s, sample.nodes.size(), {}, sample.absent_nodes};
  ranking.nics.reserve(order.size());
  for (const std::size_t i : order) ranking.nics.push_back(ranked_nic(subjects[i], judgements[i], peers));
  ranking.hang = explain_hang(sample, nics, reach);
  if ((!ranking.nics.empty() && ranking.nics.front().fault) || (ranking.hang && nics.is_quiet())) {
    ranking.verdict = Verdict::faulty;
  } else {
    ranking.reason = why_untested(sample, nics, subjects, ranking);
    ranking.verdict = ranking.reason ? Verdict::untested : Verdict::healthy;
  }
  return ranking;
}

}  // namespace rdma_probe::watch
