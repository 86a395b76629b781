#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace rdma_probe::cabling {

// What an InfiniBand link trained to.
struct LinkRate {
  int lanes = 0;
  int lane_mbps = 0;  // after encoding

  // 0 where the map does not say.
  int mbps() const { return lanes * lane_mbps; }
  // As ibnetdiscover writes it: "4xNDR".
  std::string text() const;
  // One lane, or the speed at which every link starts: where training ends when nothing better works.
  bool is_last_resort() const;
  auto operator<=>(const LinkRate&) const = default;
};

// A word that is no known rate gives one of 0 Mb/s.
LinkRate parse_link_rate(std::string_view word);
// The 4 of "4xNDR", whatever its speed, or 0.
int parse_link_lanes(std::string_view word);

}  // namespace rdma_probe::cabling
