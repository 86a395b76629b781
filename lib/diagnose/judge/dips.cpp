// A NIC that is out stops all its flows at once, while its peers' other flows go on. A flow that stops by itself shows
// only that its link is to blame.

#include <cmath>
#include <map>
#include <set>

#include "judge/outages.hpp"
#include "model/samples.hpp"

namespace rdma_probe::judge {
namespace {

bool overlap(const Spell& one, const Spell& other) {
  return one.at_s < other.end_s() + sample_s && other.at_s < one.end_s() + sample_s;
}

class DipReview {
 public:
  explicit DipReview(Draft& draft)
      : draft_(draft), fabric_(draft.fabric), policy_(draft.evidence.policy), events_(draft.evidence.timeline.events) {}

  void make() {
    collect();
    for (const auto& [port, flows] : flows_of_) find_spells(port, flows);
    std::vector<Outage> lone;
    std::copy_if(flows_.begin(), flows_.end(), std::back_inserter(lone),
                 [&](const Outage& flow) { return !is_out(flow.port, flow.spell) && !is_out(flow.peer, flow.spell); });
    name_shared_causes(draft_, Cause::intermittent, lone);
    name_nics(lone);
    name_repeat_offenders(lone);
    name_links(lone);
    for (const auto& entry : starved_) name_outages(draft_, Severity::warning, Part::nic, Cause::starved, entry.second);
    drop_explained(draft_);
  }

 private:
  const Event& event_of(const Outage& outage) const { return events_[outage.spell.event]; }

  // What another fault accounts for is left out.
  void collect() {
    const PortsByName ports(fabric_);
    std::set<PortId> lost_link;
    for (const Event& event : events_) {
      if (event.is(EventKind::link_down)) lost_link.insert(ports.of(event));
    }
    const auto accounted_for = [&](PortId port) {
      return port == no_port || draft_.diagnosis.statuses[port] == NicStatus::bad || lost_link.contains(port) ||
             draft_.flows.lost(port);
    };
    for (std::uint32_t index = 0; index < events_.size(); ++index) {
      const Event& event = events_[index];
      if (!event.peer) continue;
      Outage flow{{event.at_s, event.for_s, index}, ports.of(event), ports.of(*event.peer)};
      if (accounted_for(flow.port) || accounted_for(flow.peer)) continue;
      const LinkRecord* link = draft_.flows.find({flow.port, flow.peer});
      if (link != nullptr && draft_.blamed_links[link - draft_.flows.links().data()]) continue;
      if (event.is(EventKind::starved)) starved_[flow.port].push_back(flow);
      if (!event.is(EventKind::stall) && !event.is(EventKind::dip)) continue;
      flow.grave = event.is(EventKind::stall) && !has_excuse(flow);
      for (const PortId port : {flow.port, flow.peer}) flows_of_[port].push_back(flows_.size());
      flows_.push_back(flow);
    }
  }

  bool has_excuse(const Outage& flow) const {
    return event_of(flow).busy == true || draft_.doubtful_rails[fabric_.ports[flow.port].rail];
  }

  // The times at which all of a NIC's flows in one direction were out, and those with at least two peers.
  void find_spells(PortId port, std::vector<std::size_t> flows) {
    std::stable_sort(flows.begin(), flows.end(),
                     [&](auto a, auto b) { return flows_[a].spell.at_s < flows_[b].spell.at_s; });
    std::vector<const Outage*> open;
    std::vector<Outage>& spells = spells_[port];
    for (const std::size_t index : flows) {
      const Outage& latest = flows_[index];
      std::erase_if(open, [&](const Outage* each) { return each->spell.end_s() < latest.spell.at_s + sample_s / 2; });
      open.push_back(&latest);
      const std::optional<Outage> spell = spell_of(port, open);
      if (!spell) continue;
      if (spells.empty() || spells.back().spell.end_s() + same_moment_s < spell->spell.at_s) spells.push_back(*spell);
      Spell& last = spells.back().spell;
      last.for_s = std::max(last.end_s(), spell->spell.end_s()) - last.at_s;
    }
  }

  // It ends when the first flow comes back, since the others may be waiting out a time-out of their own.
  std::optional<Outage> spell_of(PortId port, const std::vector<const Outage*>& open) const {
    std::set<PortId> peers;
    std::uint32_t sending = 0;
    std::uint32_t receiving = 0;
    bool whole_direction = false;
    Outage spell{open.back()->spell, port};
    for (const Outage* flow : open) {
      const bool sends = flow->port == port;
      peers.insert(sends ? flow->peer : flow->port);
      whole_direction |=
          sends ? ++sending >= event_of(*flow).sender_flows : ++receiving >= event_of(*flow).receiver_flows;
      spell.spell.for_s = std::min(spell.spell.for_s, flow->spell.end_s() - spell.spell.at_s);
      spell.grave = spell.grave && !has_excuse(*flow);
    }
    return whole_direction && peers.size() >= 2 ? std::optional(spell) : std::nullopt;
  }

  bool is_out(PortId port, const Spell& when) const {
    const std::vector<Outage>& spells = spells_.at(port);
    const auto next = std::partition_point(
        spells.begin(), spells.end(), [&](const Outage& each) { return each.spell.end_s() + sample_s <= when.at_s; });
    return next != spells.end() && overlap(next->spell, when);
  }

  // A good NIC between two bad ones has all its flows stopped too.
  bool has_peer_that_went_on(const Outage& spell) const {
    const std::vector<std::size_t>& flows = flows_of_.at(spell.port);
    return std::any_of(flows.begin(), flows.end(), [&](std::size_t index) {
      const Outage& flow = flows_[index];
      return overlap(flow.spell, spell.spell) && !is_out(Link{flow.port, flow.peer}.other(spell.port), spell.spell);
    });
  }

  // How often two flows of one NIC may be expected to dip together by chance, going by those that dipped alone.
  double coincidences(const std::vector<Outage>& lone, PortId port) const {
    double count = 0;
    double lengths_s = 0;
    for (const Outage& flow : lone) {
      if (fabric_.on_one_rail({flow.port, port})) ++count, lengths_s += flow.spell.for_s;
    }
    const std::optional<Soak>& soak = draft_.evidence.timeline.soak;
    const double duration_s = soak ? soak->duration_s : 0;
    return count * lengths_s / (static_cast<double>(fabric_.rail_of(port).ports.size()) * std::max(duration_s, 1.0));
  }

  void name_nics(const std::vector<Outage>& lone) {
    std::vector<Outage> spells;
    for (const auto& entry : spells_) spells.insert(spells.end(), entry.second.begin(), entry.second.end());
    name_shared_causes(draft_, Cause::intermittent, spells);
    std::map<PortId, std::vector<Outage>> by_port;
    for (const Outage& spell : spells) by_port[spell.port].push_back(spell);
    for (auto& [port, own] : by_port) {
      const bool proved = std::any_of(own.begin(), own.end(),
                                      [&](const Outage& spell) { return spell.grave && has_peer_that_went_on(spell); });
      const bool beyond_chance = coincidences(lone, port) < policy_.dip_chance * static_cast<double>(own.size());
      name_outages(draft_, proved && beyond_chance ? Severity::fault : Severity::warning, Part::nic,
                   Cause::intermittent, own);
    }
  }

  // A NIC that fails in one direction stops one flow at a time. It stands out by doing so with many peers.
  void name_repeat_offenders(std::vector<Outage>& lone) {
    std::map<PortId, std::vector<Outage>> by_port;
    std::vector<double> per_rail(fabric_.rails.size());
    for (const Outage& flow : lone) {
      ++per_rail[fabric_.ports[flow.port].rail];
      if (has_excuse(flow)) continue;
      by_port[flow.port].push_back(flow);
      by_port[flow.peer].push_back({flow.spell, flow.peer, flow.port});
    }
    for (const auto& [port, own] : by_port) {
      std::set<PortId> peers;
      for (const Outage& flow : own) peers.insert(flow.peer);
      const auto nics = static_cast<double>(fabric_.rail_of(port).ports.size());
      const auto count = static_cast<double>(peers.size());
      // The chance that some NIC meets so many, if they come as often as they do elsewhere on the rail.
      const double usual = (2 * (per_rail[fabric_.ports[port].rail] - static_cast<double>(own.size())) + 0.5) / nics;
      const double chance = nics * std::exp(count * std::log(usual) - std::lgamma(count + 1));
      if (peers.size() < 3 || chance >= policy_.false_alarm_chance) continue;
      name_outages(draft_, Severity::fault, Part::nic, Cause::intermittent, own);
    }
    const auto is_bad = [&](PortId port) { return draft_.diagnosis.statuses[port] == NicStatus::bad; };
    std::erase_if(lone, [&](const Outage& flow) { return is_bad(flow.port) || is_bad(flow.peer); });
  }

  // Flows that share a NIC by design may keep each other waiting.
  void name_links(const std::vector<Outage>& lone) {
    std::map<std::uint64_t, std::vector<Outage>> by_link;
    for (const Outage& flow : lone) {
      const bool shares = event_of(flow).sender_flows > 1U || event_of(flow).receiver_flows > 1U;
      if (!shares) by_link[Link{flow.port, flow.peer}.key()].push_back(flow);
      if (shares && flow.spell.for_s >= policy_.lasting_dip_s) starved_[flow.port].push_back(flow);
    }
    for (const auto& entry : by_link) {
      const std::vector<Outage>& own = entry.second;
      const bool lasting = std::any_of(own.begin(), own.end(), [&](const Outage& flow) {
        return flow.spell.for_s >= policy_.lasting_dip_s && event_of(flow).share < policy_.starved_share &&
               !has_excuse(flow);
      });
      name_outages(draft_, lasting ? Severity::fault : Severity::warning,
                   own.front().port == own.front().peer ? Part::nic : Part::link, Cause::intermittent, own);
    }
  }

  Draft& draft_;
  const Fabric& fabric_;
  const Policy& policy_;
  const std::vector<Event>& events_;
  std::vector<Outage> flows_;
  std::map<PortId, std::vector<std::size_t>> flows_of_;
  std::map<PortId, std::vector<Outage>> spells_;  // in order of time
  std::map<PortId, std::vector<Outage>> starved_;
};

}  // namespace

void review_dips(Draft& draft) {
  if (!draft.evidence.timeline.events.empty()) DipReview(draft).make();
}

}  // namespace rdma_probe::judge
