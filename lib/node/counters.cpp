#include "node/counters.hpp"

#include <fmt/format.h>

#include <algorithm>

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

std::optional<std::uint64_t> bytes_sent(const CounterValues& deltas) {
  return first_counter_of(deltas, {"port_xmit_bytes", "tx_bytes"});
}

std::optional<std::uint64_t> bytes_received(const CounterValues& deltas) {
  return first_counter_of(deltas, {"port_rcv_bytes", "rx_bytes"});
}

}  // namespace rdma_probe::node
