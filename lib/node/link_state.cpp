#include "node/link_state.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace rdma_probe::node {
namespace {

std::optional<std::uint64_t> count_in(const Path& file) {
  return parse_number<std::uint64_t>(read_attribute(file).value_or(""));
}

// `operstate` lags by up to a second, but `carrier` cannot be read while the interface is switched off.
LinkState interface_state(const std::string& netdev, const Path& sysroot) {
  const Path folder = sysroot / "sys/class/net" / netdev;
  const std::optional<std::uint64_t> carrier = count_in(folder / "carrier");
  const bool up = carrier ? *carrier == 1 : read_attribute(folder / "operstate") != "down";
  return {up, count_in(folder / "carrier_down_count")};
}

}  // namespace

LinkState read_link_state(const Nic& nic, const Path& sysroot) {
  if (nic.bond) {
    LinkState all{true, 0};
    for (const BondMember& member : nic.bond->members) {
      const LinkState state = member.up ? interface_state(member.netdev, sysroot) : LinkState{true};
      all = {all.up && state.up, all.down_count.value_or(0) + state.down_count.value_or(0)};
    }
    return all;
  }
  if (!nic.is_rdma()) return interface_state(nic.name, sysroot);
  if (nic.is_rdma_on_ethernet() && !nic.netdev.empty()) return interface_state(nic.netdev, sysroot);
  const Path port = sysroot / "sys/class/infiniband" / nic.name / fmt::format("ports/{}", nic.port);
  return {read_attribute(port / "state").value_or("ACTIVE").find("ACTIVE") != std::string::npos,
          count_in(port / "counters/link_downed")};
}

}  // namespace rdma_probe::node
