#include "cabling/audit.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cabling/checks.hpp"

namespace rdma_probe::cabling {

Audit audit_wiring(const Wiring& wiring) {
  const Survey survey{wiring};
  Audit audit{.host_count = survey.hosts.size(), .unnamed_adapters = wiring.host_links.size()};
  for (const Host& host : survey.hosts) audit.unnamed_adapters -= host.links.size();
  const auto members = survey.tiers.members();
  for (std::size_t tier = 1; tier < members.size(); ++tier) {
    audit.switches_in_tier.push_back(static_cast<int>(members[tier].size()));
  }
  for (const auto& hanging : survey.tiers.hanging) audit.hanging_switches.push_back(hanging.first);
  find_swapped_cables(survey, audit);
  find_missing_uplinks(survey, audit);
  find_missing_nics(survey, audit);
  find_degraded_host_links(survey, audit);
  find_degraded_switch_links(survey, audit);

  // The order of a dump depends on where it was taken.
  const auto precedes = [&](SwitchPort a, SwitchPort b) {
    return a.at == b.at ? a.port < b.port : natural_less(wiring.switches[a.at].name, wiring.switches[b.at].name);
  };
  std::sort(audit.missing_uplinks.begin(), audit.missing_uplinks.end(),
            [&](const MissingUplinks& a, const MissingUplinks& b) { return precedes({a.at}, {b.at}); });
  std::sort(audit.degraded_links.begin(), audit.degraded_links.end(),
            [&](const DegradedLink& a, const DegradedLink& b) { return precedes(a.place, b.place); });
  return audit;
}

}  // namespace rdma_probe::cabling
