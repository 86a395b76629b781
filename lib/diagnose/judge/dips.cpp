// A NIC that is out stops all its flows at once, while its peers' other flows go on. One that fails in one direction
// stops a flow now and then, with peer after peer. A flow that stops by itself shows only that its link is to blame.

#include <cmath>
#include <set>

#include "judge/events.hpp"
#include "model/samples.hpp"

namespace rdma_probe::judge {
namespace {

enum DipPart : std::uint8_t { nic_for_a_time, half_now_and_then, shared };

class DipReview {
 public:
  explicit DipReview(Draft& draft)
      : draft_(draft),
        fabric_(draft.fabric),
        policy_(draft.evidence.policy),
        flows_(outages_of(draft, {EventKind::stall, EventKind::dip})),
        shared_parts_(draft, shared) {
    std::erase_if(flows_, [&](const Outage& flow) { return is_accounted_for(flow); });
    const std::optional<Soak>& soak = draft.evidence.timeline.soak;
    moment_count_ = std::max(soak ? soak->duration_s : 0, 10.0) / (2 * same_moment_s);
  }

  void make() {
    for (const Outage& flow : outages_of(draft_, {EventKind::starved})) {
      if (!is_accounted_for(flow)) starved_[flow.port].push_back(flow);
    }
    find_spells();
    std::vector<bool> explained(flows_.size());
    for (const Suspect& suspect : explain()) {
      if (!conclude(suspect)) continue;
      for (const std::uint32_t source : suspect.sources) explained[source] = true;
    }
    for (const auto& [port, own] : by_nic_)
      add_spells(draft_, conclusion_of(bad_nics_.contains(port) ? Severity::fault : Severity::warning, Part::nic,
                                       Cause::intermittent, own));
    name_links(explained);
    for (const auto& entry : starved_)
      add_spells(draft_, conclusion_of(Severity::warning, Part::nic, Cause::starved, entry.second));
  }

 private:
  const Event& event_of(const Outage& outage) const { return draft_.evidence.timeline.events[outage.spell.event]; }
  Route route_of(const Outage& flow) const { return draft_.diagnosis.routes.of({flow.port, flow.peer}); }
  bool has_rival(const Outage& flow) const { return event_of(flow).busy == true || route_of(flow) != Route::clear; }
  bool is_accounted_for(const Outage& flow) const {
    return flow.peer == no_port || draft_.is_accounted_for(flow.port) || draft_.is_accounted_for(flow.peer) ||
           draft_.flows.lost({flow.port, flow.peer}) || route_of(flow) == Route::bad;
  }

  // The times at which all of a NIC's flows in one direction were out, and those with at least two peers. Such a spell
  // ends when the first flow comes back, since the others may be waiting out a time-out of their own.
  void find_spells() {
    std::map<PortId, std::vector<std::uint32_t>> open_at;
    spells_of_.resize(flows_.size());
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
      const Spell& latest = flows_[index].spell;
      for (const PortId port : {flows_[index].port, flows_[index].peer}) {
        std::vector<std::uint32_t>& open = open_at[port];
        std::erase_if(open, [&](auto each) { return flows_[each].spell.end_s() < latest.at_s + sample_s / 2; });
        open.push_back(index);
        if (is_out(port, open)) note_spell(port, open);
      }
    }
  }

  bool is_out(PortId port, const std::vector<std::uint32_t>& open) const {
    std::set<PortId> peers;
    std::array<std::uint32_t, 2> counts{};
    bool whole_direction = false;
    for (const std::uint32_t index : open) {
      const Outage& flow = flows_[index];
      const bool sends = flow.port == port;
      peers.insert(sends ? flow.peer : flow.port);
      whole_direction |=
          ++counts[sends ? 0 : 1] >= (sends ? event_of(flow).sender_flows : event_of(flow).receiver_flows);
    }
    return whole_direction && peers.size() >= 2;
  }

  void note_spell(PortId port, const std::vector<std::uint32_t>& open) {
    Spell spell = flows_[open.back()].spell;
    for (const std::uint32_t index : open)
      spell.for_s = std::min(spell.for_s, flows_[index].spell.end_s() - spell.at_s);
    const auto [last, is_first] = last_spells_.try_emplace(port, spells_.size());
    if (is_first || spells_[last->second].spell.end_s() + same_moment_s < spell.at_s) {
      last->second = spells_.size();
      spells_.push_back({spell, port});
    }
    Spell& whole = spells_[last->second].spell;
    whole.for_s = std::max(whole.end_s(), spell.end_s()) - whole.at_s;
    for (const std::uint32_t index : open) spells_of_[index][flows_[index].port == port ? 0 : 1] = last->second;
  }

  bool is_lone(std::uint32_t flow) const { return !spells_of_[flow][0] && !spells_of_[flow][1]; }

  // The flows that stopped by themselves between other NICs show how often luck does that. It would also have to stop a
  // flow for about as long.
  std::vector<Suspect> explain() {
    constexpr double like_lengths = 0.25;
    constexpr double lone_flows_of_a_quiet_run = 0.01;
    std::vector<double> lone_at(fabric_.ports.size());
    std::vector<double> lone_on(fabric_.rails.size());
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
      const Outage& flow = flows_[index];
      if (is_lone(index)) ++lone_at[flow.port], ++lone_at[flow.peer], ++lone_on[fabric_.ports[flow.port].rail];
    }
    const std::vector<std::uint32_t> moments = moments_of(fabric_, flows_);
    Search search(policy_, static_cast<double>(fabric_.ports.size()) * moment_count_);
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
      const Outage& flow = flows_[index];
      const double others = lone_on[fabric_.ports[flow.port].rail] - std::max(lone_at[flow.port], lone_at[flow.peer]);
      const double chance = like_lengths * (others + lone_flows_of_a_quiet_run) /
                            (static_cast<double>(fabric_.rail_of(flow.port).ports.size()) * moment_count_);
      search.add_poor({.source = index,
                       .attempt = index,
                       .surprise = -std::log(std::min(chance, 0.5)),
                       .retest = true,
                       .rival = has_rival(flow) ? std::optional(Cause::busy) : std::nullopt});
      for (const std::uint32_t end : {0, 1}) {
        const PortId port = end == 0 ? flow.port : flow.peer;
        const std::optional<std::uint32_t> spell = spells_of_[index][end];
        if (spell) search.crosses({nic_for_a_time, *spell}, {});
        if (is_lone(index))
          search.crosses({half_now_and_then, 2 * port + end}, {.least_hit_share = 1e-9, .least_members = 3},
                         end == 0 ? flow.peer : flow.port);
        shared_parts_.cross_around(search, port, moments[index], spell.has_value());
      }
      shared_parts_.cross_between(search, flow, moments[index], is_lone(index));
    }
    for (HalfId half = 0; half < 2 * fabric_.ports.size() && !flows_.empty(); ++half)
      search.add_good({half_now_and_then, half}, moment_count_ / like_lengths);
    return search.explain();
  }

  // False where it leaves the flows to their links.
  bool conclude(const Suspect& suspect) {
    std::vector<Outage> own;
    for (const std::uint32_t source : suspect.sources) own.push_back(flows_[source]);
    if (shared_parts_.has(suspect.part)) {
      Conclusion made = shared_parts_.conclusion_of(suspect.part, Cause::intermittent, own);
      const bool grave = std::any_of(suspect.sources.begin(), suspect.sources.end(), [&](std::uint32_t flow) {
        return !is_lone(flow) || event_of(flows_[flow]).is(EventKind::stall);
      });
      if (!grave || !suspect.proved) made.severity = Severity::warning;
      add_spells(draft_, std::move(made));
      return true;
    }
    if (suspect.part.kind == half_now_and_then && !suspect.proved) return false;
    const PortId port =
        suspect.part.kind == nic_for_a_time ? spells_[suspect.part.index].port : port_of(suspect.part.index);
    if (suspect.part.kind == nic_for_a_time) own = {spells_[suspect.part.index]};
    for (const Outage& each : own) by_nic_[port].push_back({each.spell, port});
    if (suspect.proved && suspect.margin > 1) bad_nics_.insert(port);
    return true;
  }

  // Flows that share a NIC by design may keep each other waiting.
  void name_links(const std::vector<bool>& explained) {
    std::map<std::uint64_t, std::vector<Outage>> by_link;
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
      const Outage& flow = flows_[index];
      if (explained[index] || is_accounted_for(flow)) continue;
      const bool shares = event_of(flow).sender_flows > 1U || event_of(flow).receiver_flows > 1U;
      if (!shares) by_link[Link{flow.port, flow.peer}.key()].push_back(flow);
      if (shares && flow.spell.for_s >= policy_.lasting_dip_s) starved_[flow.port].push_back(flow);
    }
    for (const auto& [key, own] : by_link) {
      const bool lasting = std::any_of(own.begin(), own.end(), [&](const Outage& flow) {
        return flow.spell.for_s >= policy_.lasting_dip_s && event_of(flow).share < policy_.starved_share &&
               !has_rival(flow);
      });
      add_spells(draft_, conclusion_of(lasting ? Severity::fault : Severity::warning,
                                       own.front().port == own.front().peer ? Part::nic : Part::link,
                                       Cause::intermittent, own));
    }
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Policy& policy_;
  std::vector<Outage> flows_;
  SharedParts shared_parts_;
  double moment_count_ = 1;
  std::vector<Outage> spells_;
  std::map<PortId, std::uint32_t> last_spells_;
  std::vector<std::array<std::optional<std::uint32_t>, 2>> spells_of_;  // per flow: its sender's and its receiver's
  std::map<PortId, std::vector<Outage>> by_nic_;
  std::set<PortId> bad_nics_;
  std::map<PortId, std::vector<Outage>> starved_;
};

}  // namespace

void explain_dips(Draft& draft) {
  if (!draft.evidence.timeline.events.empty()) DipReview(draft).make();
}

}  // namespace rdma_probe::judge
