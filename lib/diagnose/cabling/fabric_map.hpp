#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::cabling {

struct Wiring;

struct NicPlace {
  // Top first, and the NIC's own switch last. A level of parallel switches is one entry, a folded host list as in
  // SLURM_TOPOLOGY_ADDR, or "FIRST+N" where that would be long. The last entry is unique in the map. All are printable.
  std::vector<std::string> switches;
  std::optional<int> switch_port;
  std::optional<std::string> switch_port_name;
};

// Where each NIC is plugged in.
class FabricMap {
 public:
  explicit FabricMap(const Wiring& wiring);

  std::optional<NicPlace> find_by_guid(std::uint64_t port_guid) const;
  // For CSV maps only: ibnetdiscover's descriptions are often unset or stale. Letter case and domains do not matter.
  std::optional<NicPlace> find_by_name(std::string_view node, std::string_view device, int port) const;

  bool has_guids() const { return !by_guid_.empty(); }

 private:
  struct LeafPort {
    std::uint32_t at = 0;
    int port = 0;
    std::string name;
  };
  NicPlace place_of(const LeafPort& leaf_port) const;

  std::vector<std::string> names_;                 // of each switch, and then of each level of parallel switches
  std::vector<std::vector<std::uint32_t>> paths_;  // for each switch, itself and the levels above it, in `names_`
  std::unordered_map<std::uint64_t, LeafPort> by_guid_;
  std::unordered_map<std::string, LeafPort> by_name_;
};

// ibnetdiscover's output or CSV, of up to 256 MiB. Throws UsageError with the line and the fix.
FabricMap read_fabric_map(const Path& path);

}  // namespace rdma_probe::cabling
