#include "report/fabric_document.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::report {
namespace {

using namespace cabling;

std::vector<std::string> switch_names(const Wiring& wiring, const std::vector<SwitchIndex>& switches) {
  std::vector<std::string> names;
  names.reserve(switches.size());
  for (const SwitchIndex at : switches) names.push_back(wiring.switches[at].name);
  std::sort(names.begin(), names.end(), natural_less);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

CablingFinding describe(const Wiring& wiring, const SwappedCables& fault) {
  CablingFinding finding{.code = "swapped-cables", .node = fault.node, .peer_node = unless_empty(fault.other_node)};
  finding.devices.emplace();
  std::vector<std::string> places;
  for (const auto& [link, usual_leaf] : fault.cables) {
    finding.devices->push_back(link->label());
    places.push_back(fmt::format("{} is on {} port {} and belongs on {}.", link->label(),
                                 wiring.switches[link->leaf].name, link->switch_port_label(),
                                 wiring.switches[usual_leaf].name));
  }
  if (finding.peer_node) places.push_back(fmt::format("{} has the other cable.", fault.other_node));
  finding.reason = join(places, " ");
  finding.next_step = finding.peer_node || fault.cables.size() > 1 ? "Swap the cables back." : "Move the cable.";
  return finding;
}

CablingFinding describe(const Wiring& wiring, const MissingUplinks& fault) {
  CablingFinding finding{.code = "missing-uplinks",
                         .switch_name = wiring.switches[fault.at].name,
                         .missing = fault.expected - fault.present,
                         .expected = fault.expected,
                         .reason = fmt::format("It has {} of {} uplinks.", fault.present, fault.expected),
                         .next_step = "Check its uplinks."};
  if (fault.toward.empty()) return finding;
  finding.toward = switch_names(wiring, fault.toward);
  finding.next_step = fmt::format("Check its cables to {}.", fold_hostlist(*finding.toward));
  return finding;
}

CablingFinding describe(const Wiring& wiring, const MissingNics& fault) {
  CablingFinding finding{.code = "missing-nic",
                         .node = fault.node,
                         .missing = fault.expected - fault.present,
                         .expected = fault.expected,
                         .reason = fmt::format("It has {} of {} NICs.", fault.present, fault.expected)};
  if (!fault.devices.empty()) {
    finding.devices = fault.devices;
    finding.reason += fmt::format(" It lacks {}.", join(fault.devices, " and "));
  }
  const std::vector<std::string> leaves = switch_names(wiring, fault.leaves);
  if (leaves.size() == 1) finding.switch_name = leaves.front();
  if (fault.leaf_is_absent) finding.reason += " The leaf of that rail seems to be absent.";
  finding.next_step = !leaves.empty()        ? fmt::format("Check the cable to {}.", join(leaves, " and "))
                      : fault.leaf_is_absent ? "Check that switch."
                                             : "Check the host's ports and cables.";
  return finding;
}

CablingFinding describe(const Wiring& wiring, const DegradedLink& fault) {
  CablingFinding finding{.code = "degraded-link",
                         .switch_name = wiring.switches[fault.place.at].name,
                         .switch_port = fault.place.port,
                         .rate = fault.rate.text(),
                         .expected_rate = fault.expected.text()};
  std::string other_end;
  if (fault.peer) {
    finding.peer_switch = wiring.switches[fault.peer->at].name;
    finding.peer_port = fault.peer->port;
    other_end = fmt::format("{} port {}", *finding.peer_switch, fault.peer->port);
  } else {
    const HostLink& link = *fault.host;
    finding.node = unless_empty(link.node);
    finding.guid = fmt::format("0x{:016x}", link.guid);
    if (finding.node && !link.device.empty()) finding.devices = std::vector{link.label()};
    other_end = finding.devices ? link.label() : "adapter " + *finding.guid;
  }
  finding.reason =
      fmt::format("The link from {} port {} to {} runs at {}, against {} on similar links.", *finding.switch_name,
                  fault.place.port, other_end, *finding.rate, *finding.expected_rate);
  finding.next_step = "Reseat or replace the cable.";
  return finding;
}

std::vector<std::string> fabric_notes(const Wiring& wiring, const Audit& audit) {
  std::vector<std::string> notes;
  const auto note = [&](const std::vector<std::string>& names, std::string_view doubt) {
    if (!names.empty()) notes.push_back(fmt::format("{}: {}", doubt, fold_hostlist(names)));
  };
  const auto has_rate = [](const HostLink& link) { return link.rate.mbps() > 0; };
  if (wiring.format == MapFormat::csv) {
    notes.emplace_back("a CSV map has no uplinks and no rates, so those were not checked; ibnetdiscover gives both");
  } else if (std::none_of(wiring.host_links.begin(), wiring.host_links.end(), has_rate)) {
    notes.emplace_back("the map gives no rates, so those were not checked");
  }
  if (audit.unnamed_adapters > 0) {
    notes.push_back(
        fmt::format("adapter ports that name no host, and were checked only for their rate: {}; rdma-core's rdma-ndd "
                    "service names them",
                    audit.unnamed_adapters));
  }
  note(audit.hosts_with_unnamed_nics, "these hosts lack a NIC, unless it is one of the unnamed adapters");
  note(audit.hosts_with_fewer_nics, "these hosts have fewer NICs than similar hosts, and were taken for another kind");
  note(audit.slower_hosts, "these hosts are slower than their neighbours on every link, and were taken to be older");
  note(switch_names(wiring, audit.hanging_switches),
       "these switches hang from leaves and have no uplinks, and were taken to be built so");
  note(switch_names(wiring, audit.switches_with_fewer_uplinks),
       "these switches have far fewer uplinks than similar ones, and were taken to be built so");
  note(switch_names(wiring, audit.slower_switches),
       "these switches are slower than similar ones on every cable, and were taken to be set so");
  return notes;
}

}  // namespace

FabricDocument describe_fabric(const Wiring& wiring, const Audit& audit) {
  FabricDocument document{.switches = wiring.switches.size(),
                          .switches_in_tier = audit.switches_in_tier,
                          .hosts = audit.host_count,
                          .host_links = wiring.host_links.size(),
                          .switch_links = wiring.switch_links.size(),
                          .notes = fabric_notes(wiring, audit)};
  const auto add = [&](const auto& faults) {
    for (const auto& fault : faults) document.findings.push_back(describe(wiring, fault));
  };
  add(audit.swapped_cables);
  add(audit.missing_uplinks);
  add(audit.missing_nics);
  add(audit.degraded_links);
  return document;
}

}  // namespace rdma_probe::report
