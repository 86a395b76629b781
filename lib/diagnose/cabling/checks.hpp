#pragma once

#include <vector>

#include "cabling/audit.hpp"
#include "cabling/hosts.hpp"
#include "cabling/layouts.hpp"
#include "cabling/tiers.hpp"

// The checks behind audit_wiring. Each adds what it finds to the Audit.

namespace rdma_probe::cabling {

struct Survey {
  const Wiring& wiring;
  Tiers tiers = find_tiers(wiring);
  std::vector<Host> hosts = find_hosts(wiring);
  Layouts layouts{hosts, wiring.switches.size()};
};

void find_swapped_cables(const Survey& survey, Audit& audit);
void find_missing_uplinks(const Survey& survey, Audit& audit);
void find_missing_nics(const Survey& survey, Audit& audit);
void find_degraded_host_links(const Survey& survey, Audit& audit);
void find_degraded_switch_links(const Survey& survey, Audit& audit);

}  // namespace rdma_probe::cabling
