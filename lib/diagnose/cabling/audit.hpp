#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cabling/wiring.hpp"

// Where a fabric departs from its own pattern. The results point into the Wiring.

namespace rdma_probe::cabling {

struct MisplacedCable {
  const HostLink* link = nullptr;
  SwitchIndex usual_leaf = 0;
};

struct SwappedCables {
  std::string node;
  std::vector<MisplacedCable> cables;
  std::string other_node;  // where two hosts have each other's cable
};

struct MissingNics {
  std::string node;
  int present = 0;
  int expected = 0;
  std::vector<std::string> devices;  // as far as they are known
  std::vector<SwitchIndex> leaves;   // where its neighbours have them
  bool leaf_is_absent = false;
};

struct MissingUplinks {
  SwitchIndex at = 0;
  int present = 0;
  int expected = 0;
  std::vector<SwitchIndex> toward;  // empty unless its peers agree on them
};

struct DegradedLink {
  SwitchPort place;  // the leaf of a host's link; the lower switch of any other
  const HostLink* host = nullptr;
  std::optional<SwitchPort> peer;
  LinkRate rate;
  LinkRate expected;
};

struct Audit {
  std::vector<int> switches_in_tier;  // leaves first
  std::size_t host_count = 0;
  std::size_t unnamed_adapters = 0;

  std::vector<SwappedCables> swapped_cables;
  std::vector<MissingUplinks> missing_uplinks;
  std::vector<MissingNics> missing_nics;
  std::vector<DegradedLink> degraded_links;

  // Departures that may well be meant.
  std::vector<std::string> hosts_with_fewer_nics;
  std::vector<std::string> hosts_with_unnamed_nics;
  std::vector<std::string> slower_hosts;
  std::vector<SwitchIndex> hanging_switches;
  std::vector<SwitchIndex> switches_with_fewer_uplinks;
  std::vector<SwitchIndex> slower_switches;
};

Audit audit_wiring(const Wiring& wiring);

}  // namespace rdma_probe::cabling
