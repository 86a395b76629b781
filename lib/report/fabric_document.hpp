#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "cabling/audit.hpp"

// What `rdma-probe fabric` found, in names and sentences.

namespace rdma_probe::report {

struct CablingFinding {
  std::string code;
  std::optional<std::string> node;
  std::optional<std::vector<std::string>> devices;
  std::optional<std::string> guid;
  std::optional<std::string> switch_name;
  std::optional<int> switch_port;
  std::optional<std::string> peer_node;
  std::optional<std::string> peer_switch;
  std::optional<int> peer_port;
  std::optional<int> missing;
  std::optional<int> expected;
  std::optional<std::vector<std::string>> toward;
  std::optional<std::string> rate;
  std::optional<std::string> expected_rate;
  std::string reason;  // without its subject, which is the node or else the switch
  std::string next_step;
  RDMA_PROBE_FIELDS(code, node, devices, guid, switch_name, switch_port, peer_node, peer_switch, peer_port, missing,
                    expected, toward, rate, expected_rate, reason, next_step)
};

struct FabricDocument {
  std::string schema = "rdma-probe-fabric/1";
  std::size_t switches = 0;
  std::vector<int> switches_in_tier;
  std::size_t hosts = 0;
  std::size_t host_links = 0;
  std::size_t switch_links = 0;
  std::vector<CablingFinding> findings;
  std::vector<std::string> notes;
  RDMA_PROBE_FIELDS(schema, switches, switches_in_tier, hosts, host_links, switch_links, findings, notes)
};

FabricDocument describe_fabric(const cabling::Wiring& wiring, const cabling::Audit& audit);

}  // namespace rdma_probe::report
