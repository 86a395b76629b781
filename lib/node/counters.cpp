#include "node/counters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "node/ethtool.hpp"
#include "node/patience.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {
namespace {

// "N/A (no PMA)" and the like are no value, and no reason to lose the others.
CounterValues read_counter_folder(const Path& path) {
  CounterValues values;
  const auto names = list_folder(path);
  if (names.empty()) return values;
  Problems ignored;
  const SysfsFolder folder(path, ignored);
  for (const std::string& name : names) {
    if (const auto value = parse_number<std::uint64_t>(folder.text(name).value_or(""))) values[name] = *value;
  }
  return values;
}

// Older kernels keep 32-bit counters, which stick at their maximum, beside 64-bit ones under other names.
void prefer_extended(const Path& port, CounterValues& values) {
  for (const auto& [name, value] : read_counter_folder(port / "counters_ext")) {
    if (name.ends_with("_64")) values[name.substr(0, name.size() - 3)] = value;
  }
}

// Pause frames and FEC are not in sysfs. A bond's are those of its members together.
CounterValues read_link_counters(const Nic& nic) {
  CounterValues totals;
  if (nic.bond) {
    for (const BondMember& member : nic.bond->members)
      add_link_statistics(read_ethtool_statistics(member.netdev), totals);
  } else {
    add_link_statistics(read_ethtool_statistics(nic.netdev), totals);
  }
  return totals;
}

void add_pcie_errors(const Path& function, CounterValues& values) {
  constexpr std::array<std::array<const char*, 3>, 3> kinds{{
      {"pcie_correctable_errors", "aer_dev_correctable", "TOTAL_ERR_COR"},
      {"pcie_nonfatal_errors", "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL"},
      {"pcie_fatal_errors", "aer_dev_fatal", "TOTAL_ERR_FATAL"},
  }};
  for (const auto& [name, file, key] : kinds) {
    const auto total = find_field(read_attribute(function / file).value_or(""), key, ' ');
    if (const auto value = parse_number<std::uint64_t>(total.value_or(""))) values[name] = *value;
  }
}

// Intel's cards count each IP version by itself.
std::optional<std::uint64_t> octets_of(const CounterValues& values, const char* ipv4, const char* ipv6) {
  std::optional<std::uint64_t> sum;
  for (const char* name : {ipv4, ipv6}) {
    if (const auto found = values.find(name); found != values.end()) sum = sum.value_or(0) + found->second;
  }
  return sum;
}

std::optional<std::uint64_t> first_counter_of(const CounterValues& values, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto found = values.find(name); found != values.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace

CounterSnapshot read_counters(const Nic& nic, const Path& sysroot) {
  if (!nic.is_rdma()) return {read_counter_folder(sysroot / "sys/class/net" / nic.name / "statistics")};
  const Path port = sysroot / "sys/class/infiniband" / nic.name / fmt::format("ports/{}", nic.port);
  CounterSnapshot snapshot{read_counter_folder(port / "counters")};
  if (!snapshot.values.empty()) prefer_extended(port, snapshot.values);
  CounterValues hardware = read_counter_folder(port / "hw_counters");
  if (const auto lifespan = hardware.extract("lifespan")) {
    constexpr std::uint64_t kernel_limit_ms = 10000;
    snapshot.lifespan = std::chrono::milliseconds(std::min(lifespan.mapped(), kernel_limit_ms));
  }
  snapshot.values.merge(hardware);
  if (nic.software) return snapshot;
  if (nic.driver == "bnxt_en") snapshot.byte_refresh = 1s;
  add_pcie_errors(sysroot / "sys/class/infiniband" / nic.name / "device", snapshot.values);
  if (nic.is_rdma_on_ethernet() && is_live(sysroot)) snapshot.values.merge(read_link_counters(nic));
  return snapshot;
}

std::vector<std::optional<CounterSnapshot>> read_all_counters(const std::vector<Nic>& nics, const Path& sysroot,
                                                              Duration limit) {
  std::vector<std::function<CounterSnapshot()>> jobs;
  jobs.reserve(nics.size());
  for (const Nic& nic : nics) jobs.emplace_back([nic, sysroot] { return read_counters(nic, sysroot); });
  return run_with_patience(std::move(jobs), limit);
}

CounterValues read_device_counters(const std::string& device, const Path& sysroot) {
  CounterValues values = read_counter_folder(sysroot / "sys/class/infiniband" / device / "hw_counters");
  values.erase("lifespan");
  return values;
}

std::uint64_t counter_movement(std::string_view name, std::uint64_t before, std::uint64_t after) {
  constexpr std::uint64_t wrap = std::uint64_t{1} << 32;
  if (after >= before) return after - before;
  // The standard counters never wrap: they stick at their maximum.
  const bool wrapped = before < wrap && before - after > wrap / 4 * 3 && !name.starts_with("port_");
  return wrapped ? wrap - before + after : after;
}

bool counter_is_stuck(std::string_view name, std::uint64_t value) {
  if (name == "link_downed" || name == "link_error_recovery") return value == UINT8_MAX;
  if (name == "local_link_integrity_errors" || name == "excessive_buffer_overrun_errors") return value == 0xf;
  if (name == "port_xmit_discards" && value == UINT16_MAX) return true;
  return value == UINT32_MAX || (value == UINT16_MAX && counter_meaning(name).kind == CounterClass::error);
}

CounterValues counter_deltas(const CounterSnapshot& before, const CounterSnapshot& after) {
  CounterValues deltas;
  for (const auto& [name, value] : after.values) {
    const auto earlier = before.values.find(name);
    if (earlier == before.values.end()) continue;
    if (const std::uint64_t moved = counter_movement(name, earlier->second, value); moved > 0) deltas[name] = moved;
  }
  return with_data_in_bytes(std::move(deltas));
}

CounterValues with_data_in_bytes(CounterValues values) {
  for (const std::string direction : {"port_xmit", "port_rcv"}) {
    if (const auto words = values.extract(direction + "_data")) values[direction + "_bytes"] = words.mapped() * 4;
  }
  return values;
}

CounterValues counters_of_class(CounterValues values, CounterClass kind) {
  std::erase_if(values, [&](const auto& entry) { return counter_meaning(entry.first).kind != kind; });
  return values;
}

// A receiver that is not ready is the host's doing, and one late acknowledgement makes many duplicates.
bool counts_lost_packets(std::string_view name) {
  if (name.ends_with("bytes") || name.find("rnr") != std::string_view::npos) return false;
  const CounterClass kind = counter_meaning(name).kind;
  return (kind == CounterClass::error || kind == CounterClass::retry) && name != "out_of_buffer" &&
         name != "duplicate_request";
}

std::uint64_t loss_events(const CounterValues& deltas) {
  const std::uint64_t needless = first_counter_of(deltas, {"needless_retrans_pkts"}).value_or(0);
  std::uint64_t events = 0;
  for (const auto& [name, count] : deltas) {
    const std::uint64_t lost = name == "retrans_pkts" ? count - std::min(count, needless) : count;
    if (lost > events && counts_lost_packets(name)) events = lost;
  }
  return events;
}

std::optional<std::uint64_t> bytes_sent(const CounterValues& deltas) {
  const auto bytes = first_counter_of(deltas, {"port_xmit_bytes", "tx_bytes", "tx_rdma_ucast_bytes"});
  return bytes ? bytes : octets_of(deltas, "ip4OutOctets", "ip6OutOctets");
}

std::optional<std::uint64_t> bytes_received(const CounterValues& deltas) {
  const auto bytes = first_counter_of(deltas, {"port_rcv_bytes", "rx_bytes", "rx_rdma_ucast_bytes"});
  return bytes ? bytes : octets_of(deltas, "ip4InOctets", "ip6InOctets");
}

}  // namespace rdma_probe::node
