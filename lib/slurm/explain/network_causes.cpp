// The causes that lie between the nodes. An error names two ends, and either may be the bad one.

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "explain/causes.hpp"

namespace rdma_probe::explain {
namespace {

// One node's complaint about another.
struct Accusation {
  const Event* event;
  std::string peer;  // its node, or else its address
  Place place;       // of the peer, if that is known
  bool is_one_node;  // no other `peer` can stand for the same node, as a second NIC's GID could

  const std::string& reporter() const { return event->node; }
};
using Accusations = std::vector<Accusation>;

Accusations accusations_in(const Events& events, const Places& places) {
  // NCCL gives a peer's socket and its GID together, so whatever knows one knows the other.
  std::map<std::string, std::string> nodes_of_sockets;
  for (const Event* event : events) {
    const std::string node = places.place_of(event->peer_nic).node;
    if (!node.empty() && !event->peer.empty()) nodes_of_sockets.try_emplace(event->peer, node);
  }
  Accusations found;
  for (const Event* event : events) {
    Place place = places.place_of(event->peer_nic);
    if (place.node.empty()) place = {places.place_of(event->peer).node};
    if (place.node.empty() && nodes_of_sockets.contains(event->peer)) place = {nodes_of_sockets.at(event->peer)};
    const std::string& peer = !place.node.empty() ? place.node : !event->peer.empty() ? event->peer : event->peer_nic;
    const bool is_local = peer == event->node || peer == "localhost" || peer.starts_with("127.") || peer == "::1";
    if (!event->node.empty() && !peer.empty() && !is_local)
      found.push_back({event, peer, place, !place.node.empty() || !event->peer.empty()});
  }
  return found;
}

// An unknown address is that of the one reporter that never complains of it, if it explains all the rest.
void name_unknown_peer(Accusations& accusations) {
  std::map<std::string, std::set<std::string>> reporters_of;
  std::set<std::string> reporters;
  for (const Accusation& accusation : accusations) {
    reporters.insert(accusation.reporter());
    if (accusation.place.node.empty()) reporters_of[accusation.peer].insert(accusation.reporter());
  }
  std::erase_if(reporters_of, [&](const auto& entry) {
    return entry.second.size() < 2 || entry.second.size() + 1 != reporters.size();
  });
  if (reporters_of.size() != 1) return;
  const auto& [address, accusers] = *reporters_of.begin();
  for (const std::string& accuser : accusers) reporters.erase(accuser);
  for (Accusation& accusation : accusations) {
    if (accusation.peer == address) accusation = {accusation.event, *reporters.begin(), {*reporters.begin()}, true};
  }
}

// The end that all share, if they have at least two other nodes between them.
std::optional<std::string> common_end(const Accusations& accusations) {
  if (accusations.empty()) return std::nullopt;
  for (const std::string& end : {accusations.front().reporter(), accusations.front().peer}) {
    std::set<std::string> accusers;
    std::set<std::string> accused;
    const bool is_shared = std::ranges::all_of(accusations, [&](const Accusation& accusation) {
      if (accusation.peer == end) accusers.insert(accusation.reporter());
      // An unknown address may be that of an accuser.
      if (accusation.reporter() == end && accusation.is_one_node)
        (accusation.place.node.empty() ? accused : accusers).insert(accusation.peer);
      return accusation.peer == end || accusation.reporter() == end;
    });
    if (is_shared && std::max(accusers.size(), accused.size()) >= 2) return end;
  }
  return std::nullopt;
}

// A process that has given up on a peer dies, and then others cannot reach it either. So a complaint about a node
// that had already complained counts only if the peer that it complained of accuses it too.
std::optional<std::string> end_at_fault(const Accusations& accusations) {
  std::map<std::string, const Event*> first_reports;
  std::set<std::pair<std::string, std::string>> pairs;
  for (const Accusation& accusation : accusations) {
    first_reports.try_emplace(accusation.reporter(), accusation.event);
    pairs.emplace(accusation.reporter(), accusation.peer);
  }
  Accusations firsts = accusations;
  std::erase_if(firsts, [&](const Accusation& accusation) {
    const auto report = first_reports.find(accusation.peer);
    return report != first_reports.end() && !accusation.event->precedes(*report->second);
  });
  if (auto end = common_end(firsts)) return end;
  auto end = common_end(accusations);
  const bool is_mutual = std::ranges::any_of(pairs, [&](const auto& pair) {
    return pair.first == end && pairs.contains({pair.second, pair.first});
  });
  // Where the nodes that it accuses are unknown addresses, they may well be its accusers.
  const bool accuses_only_addresses = std::ranges::all_of(accusations, [&](const Accusation& accusation) {
    return accusation.reporter() != end || accusation.place.node.empty();
  });
  return is_mutual || accuses_only_addresses ? end : std::nullopt;
}

std::set<std::string> known_ends(const Events& events, const Accusations& accusations) {
  std::set<std::string> nodes;
  for (const Event* event : events) nodes.insert(event->node);
  for (const Accusation& accusation : accusations) nodes.insert(accusation.place.node);
  nodes.erase("");
  return nodes;
}

std::string name_place(const Place& place) {
  return place.device.empty() ? place.node : fmt::format("{} on {}", place.device, place.node);
}

// NCCL and UCX may leave out the port's number, or the whole name.
void keep_fullest_names(std::set<Place>& places) {
  const std::set<Place> all = places;
  std::erase_if(places, [&](const Place& place) {
    const std::string start = place.device.empty() ? "" : place.device + ":";
    const auto fuller = all.upper_bound({place.node, start});
    return fuller != all.end() && fuller->node == place.node && fuller->device.starts_with(start);
  });
}

// The NIC too, if all the errors that name one of the node's name the same.
Place place_at_fault(const std::string& node, const Accusations& accusations) {
  std::set<Place> places;
  for (const Accusation& accusation : accusations) {
    if (accusation.reporter() == node) places.insert({node, accusation.event->device});
    if (accusation.peer == node) places.insert({node, accusation.place.device});
  }
  keep_fullest_names(places);
  return places.size() == 1 ? *places.begin() : Place{node};
}

Reading link_reading(const Events& links, const Events& failures, std::string_view what) {
  Reading reading{.cause = JobCause::network, .remedy = Remedy::exclude, .evidence = links};
  std::set<std::string> nodes;
  for (const Event* link : links) {
    reading.places.insert({link->node, link->device});
    nodes.insert(link->node);
  }
  keep_fullest_names(reading.places);
  if (!failures.empty()) reading.evidence.insert(reading.evidence.begin() + 1, failures.front());
  if (nodes.size() == 1) {
    const bool has_device = reading.places.size() == 1 && !reading.places.begin()->device.empty();
    reading.summary =
        fmt::format("{} {} during the job.",
                    has_device ? "The NIC " + name_place(*reading.places.begin()) : "A NIC on " + *nodes.begin(), what);
    return reading;
  }
  reading.summary = fmt::format("On each of {}, a NIC {} during the job. Their switch may be the cause.",
                                fold_hostlist({nodes.begin(), nodes.end()}), what);
  reading.remedy = Remedy::scan;
  reading.suspects = nodes;
  return reading;
}

Reading shared_end_reading(const std::string& end, const Accusations& accusations) {
  Reading reading{.cause = JobCause::network, .remedy = Remedy::exclude};
  bool is_known = false;
  std::set<std::string> reporters;
  for (const Accusation& accusation : accusations) {
    if (accusation.reporter() != end && accusation.peer != end) continue;
    is_known |= accusation.reporter() == end || !accusation.place.node.empty();
    if (reporters.insert(accusation.reporter()).second || reporters.size() == 1)
      reading.evidence.push_back(accusation.event);
  }
  if (is_known) {
    const Place place = place_at_fault(end, accusations);
    reading.places = {place};
    reading.summary = fmt::format("The first network errors all have {} at one end.", name_place(place));
  } else {
    reading.remedy = Remedy::scan;
    reading.summary = fmt::format(
        "Several nodes could not reach {}. The log does not say which node that is; --report with a saved scan does.",
        end);
  }
  return reading;
}

Events on_nodes(Events events, const std::set<std::string>& nodes) {
  std::erase_if(events, [&](const Event* event) { return !nodes.contains(event->node); });
  return events;
}

}  // namespace

std::optional<Reading> network_failure(const JobLog& log) {
  const Events failures = log.events_of({Meaning::unreachable});
  Events drops = log.events_of({Meaning::link_dropped});
  std::erase_if(drops, [](const Event* drop) { return drop->node.empty(); });
  Accusations accusations = accusations_in(failures, log.places());
  name_unknown_peer(accusations);
  const std::optional<std::string> end = end_at_fault(accusations);
  const std::set<std::string> ends = end ? std::set{*end} : known_ends(failures, accusations);
  // A link that dropped elsewhere, perhaps hours before, is not what these errors are about.
  const bool knows_all_ends =
      !accusations.empty() &&
      std::ranges::all_of(accusations, [](const Accusation& accusation) { return !accusation.place.node.empty(); });
  if (const Events involved = on_nodes(drops, ends); !involved.empty())
    return link_reading(involved, failures, involved.front()->note);
  if (!drops.empty() && !knows_all_ends) return link_reading(drops, failures, drops.front()->note);
  if (end) return shared_end_reading(*end, accusations);
  if (failures.empty()) return std::nullopt;
  const Events errors = on_nodes(log.events_of({Meaning::link_errors}), ends);
  if (const std::set<std::string> counting = known_ends(errors, {});
      counting.size() == 1 && !accusations.empty() &&
      std::ranges::all_of(accusations, [&](const Accusation& accusation) {
        return counting.contains(accusation.reporter()) || counting.contains(accusation.peer);
      }))
    return link_reading(errors, failures, "counted errors, and traffic through it failed,");

  const Event& first = accusations.empty() ? *failures.front() : *accusations.front().event;
  Reading reading{.cause = JobCause::network, .evidence = failures, .suspects = ends};
  reading.summary =
      fmt::format("{} could not reach {}: {}. The log does not show which end, or what between them, is bad.",
                  name_writers({&first}), accusations.empty() ? "a peer" : accusations.front().peer, first.note);
  if (ends.size() < 2 && accusations.empty()) reading.suspects.clear();
  return reading;
}

std::optional<Reading> vanished_node(const JobLog& log) {
  const Events victims = log.events_of({Meaning::victim});
  if (!log.events_of({Meaning::timed_out}).empty()) return std::nullopt;
  const Accusations accusations = accusations_in(victims, log.places());
  const std::optional<std::string> end = end_at_fault(accusations);
  if (!end || log.places().place_of(*end).node.empty() || !on_nodes(victims, {*end}).empty() ||
      !log.events_of({Meaning::ended}).empty())
    return std::nullopt;
  Reading reading{.cause = JobCause::rank_exited, .remedy = Remedy::exclude_if_repeated, .places = {{*end}}};
  reading.summary = fmt::format("A process on {} ended without a word, and its peers' connections were closed.", *end);
  for (const Accusation& accusation : accusations) reading.evidence.push_back(accusation.event);
  return reading;
}

}  // namespace rdma_probe::explain
