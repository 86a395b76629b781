#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "judge/steps.hpp"

// The timeline's events in the judge's terms.
namespace rdma_probe::judge {

// Finds the live NICs that the timeline names.
class PortsByName {
 public:
  explicit PortsByName(const Fabric& fabric);
  // Of anything that has a node, a device and a port. It is no_port where there is none.
  template <class Named>
  PortId of(const Named& named) const {
    return find(named.node, named.device, named.port);
  }

 private:
  PortId find(const std::string& node, const std::string& device, int port) const;

  const Fabric& fabric_;
  std::unordered_map<std::string_view, std::uint32_t> nodes_;
};

// A spell of a NIC, or with `peer` of the flow from that NIC.
struct Outage {
  Spell spell;
  PortId port = no_port;
  PortId peer = no_port;
};

// Two flows can show one outage two samples apart, because their clocks differ and their queues empty at different
// moments.
inline constexpr double same_moment_s = 0.25;

// The events of these kinds, in order of time.
std::vector<Outage> outages_of(const Draft& draft, std::initializer_list<EventKind> kinds);
// Numbers the moments at which outages began on each rail.
std::vector<std::uint32_t> moments_of(const Fabric& fabric, const std::vector<Outage>& outages);

// The parts that several NICs or flows have in common at one moment. Two or three may be one node's, or chance.
class SharedParts {
 public:
  SharedParts(const Draft& draft, std::uint8_t first_kind) : draft_(draft), first_kind_(first_kind) {}

  // Of the search's last observation. With `counts`, that NIC is one of those that it takes.
  void cross_around(Search& search, PortId port, std::uint32_t moment, bool counts);
  void cross_between(Search& search, const Outage& flow, std::uint32_t moment, bool counts);
  bool has(PartId id) const { return id.kind >= first_kind_; }
  Conclusion conclusion_of(PartId id, Cause cause, std::vector<Outage> outages) const;

 private:
  void cross(Search& search, Part part, fabric::SwitchId above, PortId port, std::uint32_t moment, bool counts);

  const Draft& draft_;
  std::uint8_t first_kind_;
  std::map<std::tuple<Part, fabric::SwitchId, std::uint32_t>, std::uint32_t> indexes_;
  std::vector<std::pair<Part, fabric::SwitchId>> parts_;
};

// One conclusion for all the outages of one NIC or link. There must be at least one.
Conclusion conclusion_of(Severity severity, Part part, Cause cause, std::span<const Outage> outages);
// Adds it, or its spells to the one that the same part has already.
void add_spells(Draft& draft, Conclusion made);

}  // namespace rdma_probe::judge
