#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "cabling/link_rate.hpp"

// What a fabric map says, whichever format it came in. Every name in it is printable.

namespace rdma_probe::cabling {

inline constexpr std::size_t max_map_bytes = std::size_t{256} << 20;
// Switches and adapters, or rows.
inline constexpr std::size_t max_map_entries = std::size_t{1} << 19;

using SwitchIndex = std::uint32_t;
// Of a switch port whose name has several numbers, such as "Ethernet17/2".
inline constexpr int unnumbered_port = -1;

struct Switch {
  std::string name;  // unique in the map
  std::uint64_t guid = 0;
  std::uint32_t model = 0;  // the PCI device id; 0 where the map does not say
};

// One cabled port of a host's adapter.
struct HostLink {
  std::string node;  // empty where the description names no host
  std::string device;
  int port = 1;
  std::uint64_t guid = 0;
  std::uint32_t model = 0;
  std::string description;
  SwitchIndex leaf = 0;
  int switch_port = 0;
  std::string switch_port_name;  // where a CSV map gives more than a number
  LinkRate rate;

  // "mlx5_0", or "mlx5_0:2" for a later port.
  std::string label() const;
  std::string switch_port_label() const;
};

struct SwitchPort {
  SwitchIndex at = 0;
  int port = 0;
};

// One cable between two switches.
struct SwitchLink {
  SwitchPort one;
  SwitchPort other;
  LinkRate rate;
};

enum class MapFormat { ibnetdiscover, ibnetdiscover_ports, csv };

struct Wiring {
  MapFormat format = MapFormat::ibnetdiscover;
  std::vector<Switch> switches;
  std::vector<HostLink> host_links;  // never empty; without routers and the switches' own aggregation nodes
  std::vector<SwitchLink> switch_links;
};

// Both throw UsageError with the file, the line and the fix. `text` is UTF-8 with LF line ends.
Wiring parse_wiring(std::string_view text, std::string_view origin);
Wiring read_wiring(const Path& path);

}  // namespace rdma_probe::cabling
