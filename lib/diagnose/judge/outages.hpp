#pragma once

#include <span>
#include <unordered_map>

#include "judge/steps.hpp"

// What link-downs, stalls and dips have in common.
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
  bool grave = true;  // it would be a fault of whichever part is to blame
};

// Two flows can show one outage two samples apart, because their clocks differ and their queues empty at different
// moments.
inline constexpr double same_moment_s = 0.25;

// Several NICs or flows of a rail that fail at one moment have one cause, which is none of them. This names the switch
// or rail, and leaves the other outages.
void name_shared_causes(Draft& draft, Cause cause, std::vector<Outage>& outages);
// One conclusion for all the outages of one NIC or link. There must be at least one.
void name_outages(Draft& draft, Severity severity, Part part, Cause cause, std::span<const Outage> outages);
// Removes the conclusions about NICs and links that a named outage accounts for.
void drop_explained(Draft& draft);

}  // namespace rdma_probe::judge
