#include "plan/link_cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

namespace rdma_probe::plan {
namespace {

constexpr std::size_t first_batch = 6;
// More bad paths through one leaf would only say the same again.
constexpr std::uint32_t enough_per_leaf = 4;

}  // namespace

LinkCases::LinkCases(RunState& run, const Series& series, const Suspects& suspects)
    : run_(run),
      fabric_(run.fabric),
      series_(series),
      suspects_(suspects),
      confirmed_at_leaf_(fabric_.switches.size()) {
  std::vector<std::pair<double, std::uint32_t>> poor;
  for (std::uint32_t index = 0; index < series.observations().size(); ++index) {
    const Observation& seen = series.at(index);
    if (!seen.retest && series.is_poor(seen)) poor.emplace_back(series.share_of_expected(seen), index);
  }
  std::sort(poor.begin(), poor.end());
  for (const auto& entry : poor) cases_.push_back({entry.second});
}

bool LinkCases::ends_cleared(const Observation& seen) const {
  return series_.clears(seen.from, seen) && series_.clears(seen.to, seen);
}

bool LinkCases::is_links_own(const Observation& seen) const {
  const auto blameless = [&](SideId side) { return series_.clears(side, seen) || suspects_.stranded(side); };
  const Link link = series_.link_of(seen);
  return seen.excuse == Excuse::none && blameless(seen.from) && blameless(seen.to) && seen.score < floor_of(seen) &&
         !run_.faults.condemned(link) && !run_.ledger.lost(link);
}

std::vector<Retest> LinkCases::wanted() const {
  std::vector<Retest> begun;
  std::vector<Retest> fresh;
  for (std::uint32_t index = 0; index < cases_.size(); ++index) {
    const Observation& seen = series_.at(cases_[index].first);
    if (cases_[index].state != State::open || !is_links_own(seen)) continue;
    const Retest retest{seen.from, seen.to, Retest::For::link, index, cases_[index].retests.empty()};
    if (!cases_[index].retests.empty() || !ends_cleared(seen)) {
      begun.push_back(retest);
      continue;
    }
    if ((congested() && seen.score > 0) || fresh.size() >= first_batch + 2 * confirmed_) continue;
    const std::vector<SwitchId> uplinks = fabric_.uplinks_of(series_.link_of(seen));
    const auto well_known = [&](SwitchId id) { return confirmed_at_leaf_[id] >= enough_per_leaf; };
    if (std::none_of(uplinks.begin(), uplinks.end(), well_known)) fresh.push_back(retest);
  }
  const std::size_t room = first_batch + 2 * confirmed_;
  for (std::size_t i = 0; i < fresh.size() && begun.size() < room; ++i) begun.push_back(fresh[i]);
  return begun;
}

void LinkCases::record(const Retest& retest, std::optional<std::uint32_t> observation) {
  if (retest.purpose != Retest::For::link) return;
  Case& entry = cases_[retest.subject];
  if (observation) entry.retests.push_back(*observation);
  if (observation && series_.at(*observation).score >= floor_of(series_.at(*observation))) {
    entry.state = State::passed;
    if (series_.at(entry.first).score < series_.link_floor(series_.at(entry.first), true)) ++passed_;
  } else if (!observation || series_.at(*observation).excuse != Excuse::none) {
    entry.state = State::undecided;
  } else if (entry.retests.size() >= 2 || series_.at(entry.first).score + series_.at(*observation).score == 0) {
    entry.state = State::confirmed;
    ++confirmed_;
    for (const SideId side : {retest.from, retest.to}) {
      ++confirmed_at_leaf_[fabric_.switches.leaf_of(fabric_.node_of(port_of(side)))];
    }
  }
}

Fault LinkCases::confirmed_fault(const Case& entry, Fault fault, const Odds& odds) const {
  const Observation& last = series_.at(entry.retests.back());
  const Link link = series_.link_of(last);
  fault.code = series_.code_for(last);
  fault.reason = series_.describe_shortfall(last) + ", also when measured alone";
  const bool cleared = ends_cleared(last);
  std::vector<std::uint32_t> observations{entry.first};
  observations.insert(observations.end(), entry.retests.begin(), entry.retests.end());
  const bool disturbed = odds.among_controls(series_.group_of(last.from), series_.share_of_expected(last)) > 0.25 ||
                         (cleared && congested()) || !odds.stands_out(observations);
  if (last.score > 0 && disturbed) {
    fault.code = congested() ? "congested" : "unconfirmed";
    fault.reason += "; but other traffic or a busy host moves the figures too much for that to prove a fault";
    return fault;
  }
  fault.standing = Standing::confirmed;
  const bool client_is_odd = fabric_.ports[link.client].below_its_kind;
  if (cleared) {
    fault.reason += "; both NICs do well with other peers";
  } else if (last.score > 0 && client_is_odd != fabric_.ports[link.server].below_its_kind) {
    fault.port = client_is_odd ? link.client : link.server;
    fault.peer.reset();
    fault.direction.reset();
  } else if (link.client != link.server) {
    fault.reason += "; the evidence cannot tell which end is at fault";
  }
  return fault;
}

std::optional<Fault> LinkCases::fault_of(const Case& entry, const Odds& odds) const {
  const Observation& seen = series_.at(entry.first);
  Fault fault{
      .port = port_of(seen.from), .peer = port_of(seen.to), .standing = Standing::doubt, .trials = {seen.trial}};
  if (series_.directed() && fault.port != fault.peer) fault.direction = "send";
  for (const std::uint32_t index : entry.retests) fault.trials.push_back(series_.at(index).trial);
  if (entry.state == State::confirmed) return confirmed_fault(entry, std::move(fault), odds);

  const bool minor = series_.aspect() == Aspect::least_latency || series_.aspect() == Aspect::loss;
  const bool retested = suspects_.was_retested(seen.from) || suspects_.was_retested(seen.to);
  // Where the whole group was held back, that has been said once.
  const bool notable = seen.score < series_.link_floor(seen, true) || (retested && !series_.was_raised(seen));
  if (minor || (!notable && seen.excuse == Excuse::none)) return std::nullopt;
  const Excuse excuse = entry.retests.empty() ? seen.excuse : series_.at(entry.retests.back()).excuse;
  std::string sequel;
  if (entry.state == State::passed) {
    fault.code = "transient";
    sequel = "measured alone, " + series_.describe(series_.at(entry.retests.back()));
  } else if (excuse != Excuse::none) {
    fault.code = name_of(excuse);
    sequel = describe_excuse(excuse);
  } else if (!ends_cleared(seen)) {
    return std::nullopt;
  } else {
    const bool unproven = is_links_own(seen) && !congested();
    fault.standing = unproven ? Standing::unconfirmed : Standing::doubt;
    fault.code = unproven ? series_.code_for(seen) : congested() ? "congested" : "transient";
    sequel = congested() ? "both NICs do well with other peers, and like links recovered when measured alone"
                         : "both NICs do well in other measurements";
  }
  fault.reason = fmt::format("{}; {}", series_.describe_shortfall(seen), sequel);
  return fault;
}

// A NIC that fails by fits and starts is cleared by one lucky score, and its links then take the blame.
void LinkCases::blame_shared_ends(const std::vector<Fault>& faults) const {
  std::map<PortId, std::vector<const Fault*>> bad_links;
  for (const Fault& fault : faults) {
    if (fault.standing != Standing::confirmed || !fault.peer) continue;
    for (const PortId port : {fault.port, *fault.peer}) bad_links[port].push_back(&fault);
  }
  if (bad_links.empty()) return;
  std::vector<int> balance(fabric_.ports.size());  // above 0 where over two thirds of its scores are poor
  for (const Observation& seen : series_.observations()) {
    for (const SideId side : {seen.from, seen.to}) balance[port_of(side)] += series_.is_poor(seen) ? 1 : -2;
  }
  for (const auto& entry : bad_links) {
    const PortId port = entry.first;
    const auto peer_is_sound = [&](const Fault* fault) {
      return bad_links.at(fault->port == port ? *fault->peer : fault->port).size() == 1;
    };
    const auto witnesses = std::count_if(entry.second.begin(), entry.second.end(), peer_is_sound);
    if (witnesses < 2 || balance[port] <= 0) continue;
    const Fault& example = *entry.second.front();
    run_.faults.add({.port = port,
                     .code = example.code,
                     .reason = fmt::format("it fails most of the time, with {} good peers: {}", witnesses,
                                           example.reason.substr(0, example.reason.rfind(';'))),
                     .trials = example.trials});
  }
}

void LinkCases::report(const Odds& odds) const {
  std::vector<Fault> faults;
  std::unordered_map<std::uint64_t, std::size_t> position_of;
  for (const Case& entry : cases_) {
    const Link link = series_.link_of(series_.at(entry.first));
    if (run_.faults.condemned(link) || run_.ledger.lost(link)) continue;
    std::optional<Fault> fault = fault_of(entry, odds);
    if (!fault) continue;
    const auto [position, is_new] = position_of.try_emplace(link.key(), faults.size());
    if (is_new) {
      faults.push_back(std::move(*fault));
    } else if (Fault& earlier = faults[position->second]; fault->standing < earlier.standing) {
      earlier = std::move(*fault);
    } else if (fault->standing == earlier.standing && earlier.direction) {
      earlier.direction = "both";
    }
  }
  blame_shared_ends(faults);
  for (Fault& fault : faults) run_.faults.add(std::move(fault));
}

}  // namespace rdma_probe::plan
