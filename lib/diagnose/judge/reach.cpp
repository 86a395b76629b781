#include <numeric>
#include <set>

#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

// What the checks that passed show about the fabric.
struct Reached {
  bool anything = false;
  bool routing = false;
  std::set<std::pair<std::uint32_t, std::uint32_t>> rails;  // pairs of them that are one network
  std::vector<PortId> networks;  // per port: another that it reaches by way of others, or else itself

  explicit Reached(const Draft& draft) : networks(draft.fabric.ports.size()) {
    std::iota(networks.begin(), networks.end(), 0);
    for (const LinkRecord& record : draft.flows.links()) {
      if (!record.reached) continue;
      const fabric::Port& server = draft.fabric.ports[record.link.server];
      const fabric::Port& client = draft.fabric.ports[record.link.client];
      anything = true;
      routing |= server.subnet != client.subnet;
      if (server.rail != client.rail) rails.insert({{server.rail, client.rail}, {client.rail, server.rail}});
      const PortId joined = network_of(record.link.server);
      networks[network_of(record.link.client)] = joined;
    }
  }

  PortId network_of(PortId port) {
    while (networks[port] != port) port = networks[port] = networks[networks[port]];
    return port;
  }
};

template <class Holds>
bool has_link_to(const Draft& draft, PortId port, std::uint32_t node, const Holds& holds) {
  const std::vector<std::uint32_t>& links = draft.flows.links_of(port);
  return std::any_of(links.begin(), links.end(), [&](std::uint32_t index) {
    const LinkRecord& record = draft.flows.links()[index];
    return draft.fabric.node_of(record.link.other(port)) == node && holds(record);
  });
}

// Both ends work, and one reaches another NIC of the peer's node, which has missed its own counterpart.
bool cabled_crosswise(const Draft& draft, const Link& link) {
  const auto found_another = [&](PortId port) {
    return has_link_to(draft, port, draft.fabric.node_of(link.other(port)), [&](const LinkRecord& other) {
      return other.reached && has_link_to(draft, other.link.other(port), draft.fabric.node_of(port),
                                          [](const LinkRecord& own) { return own.planned && own.failed(); });
    });
  };
  // Answers to ARP from the wrong NIC look the same.
  if (draft.flows.has_arp_flux(link.server) || draft.flows.has_arp_flux(link.client)) return false;
  return !draft.fabric.coverage.across_rails && draft.flows.works(link.server) && draft.flows.works(link.client) &&
         (found_another(link.server) || found_another(link.client));
}

// Whether the failures of this link call for an explanation.
bool review_failed_link(Draft& draft, Reached& reached, const LinkRecord& record) {
  const Link& link = record.link;
  const fabric::Port& server = draft.fabric.ports[link.server];
  const fabric::Port& client = draft.fabric.ports[link.client];
  if (record.planned && reached.network_of(link.server) != reached.network_of(link.client) &&
      cabled_crosswise(draft, link)) {
    draft.diagnosis.recabled = true;
    return false;
  }
  if (record.planned) draft.diagnosis.dead_links.push_back(record.last_failure);
  if (server.rail != client.rail && !reached.rails.contains({server.rail, client.rail})) return false;
  if (!draft.fabric.coverage.across_rails || !draft.flows.works(link.server) || !draft.flows.works(link.client)) {
    return true;
  }
  // Such a cell is checked only once, because most are expected to fail where rails are separate.
  if (server.subnet == client.subnet) {
    draft.add({Severity::warning, Part::link, Cause::partly_reachable, link.client, link.server}).shortfall =
        Shortfall{record.last_failure};
  }
  return false;
}

}  // namespace

void explain_reach(Draft& draft) {
  Reached reached(draft);
  const std::vector<LinkRecord>& links = draft.flows.links();
  std::vector<bool> expected_to_fail(links.size());
  for (std::size_t index = 0; index < links.size(); ++index) {
    if (links[index].failed()) expected_to_fail[index] = !review_failed_link(draft, reached, links[index]);
  }
  std::vector<Flow> flows = draft.flows.series().front().flows;
  std::erase_if(flows, [&](const Flow& flow) {
    const bool explained =
        flow.score == 0 && (draft.is_accounted_for(port_of(flow.from)) || draft.is_accounted_for(port_of(flow.to)));
    return explained || expected_to_fail[flow.path / 2];
  });
  std::vector<Conclusion>& conclusions = draft.diagnosis.conclusions;
  const std::size_t first = conclusions.size();
  explain_series(draft, 0, flows, false, 0);

  // NICs on different subnets, with no sign of a router, may be on separate networks by design.
  const bool may_be_separate = reached.anything && !reached.routing && !draft.fabric.named_by_user();
  for (auto each = conclusions.begin() + first; each != conclusions.end(); ++each) {
    const bool separate =
        may_be_separate && draft.fabric.ports[each->port].subnet != draft.fabric.ports[each->peer].subnet;
    const bool unused = each->part != Part::nic && !each->peer_good && !draft.fabric.needed(each->port);
    if (each->severity != Severity::fault || (!separate && !unused)) continue;
    each->severity = Severity::warning;
    each->cause = Cause::isolated;
    for (const PortId port : each->members) draft.diagnosis.unused[port] = true;
    for (const PortId port : {each->port, each->peer}) draft.diagnosis.unused[port] = !draft.flows.works(port);
  }
}

}  // namespace rdma_probe::judge
