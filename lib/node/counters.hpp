#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/deadline.hpp"
#include "base/files.hpp"
#include "model/nic.hpp"

namespace rdma_probe::node {

using CounterValues = std::map<std::string, std::uint64_t>;

struct CounterSnapshot {
  CounterValues values;     // the kernel's names and units; a counter that cannot be read is left out
  Duration lifespan{};      // how long the kernel caches them: wait this long before the closing read
  Duration byte_refresh{};  // where the card reports its bytes only this often, a shorter span says nothing of them
};

// An RDMA port's `counters` and `hw_counters`, its card's PCIe errors and its Ethernet link's statistics; or a plain
// interface's `statistics`. It does not throw.
CounterSnapshot read_counters(const Nic& nic, const Path& sysroot = "/");
// Every counter of many ports at once; absent for a port that does not answer within `limit`.
std::vector<std::optional<CounterSnapshot>> read_all_counters(const std::vector<Nic>& nics, const Path& sysroot,
                                                              Duration limit);
// The counters that an RDMA device keeps for all its ports together.
CounterValues read_device_counters(const std::string& device, const Path& sysroot = "/");

// A counter that fell has wrapped if it went from near the top of 32 bits to near the bottom. Otherwise it was reset,
// and counts from zero.
std::uint64_t counter_movement(std::string_view name, std::uint64_t before, std::uint64_t after);
// The standard counters are 4 to 32 bits wide, and stay at their maximum until they are reset.
bool counter_is_stuck(std::string_view name, std::uint64_t value);
// How far each counter moved, for those that did. port_xmit_data and port_rcv_data, which count 4-byte units, become
// port_xmit_bytes and port_rcv_bytes.
CounterValues counter_deltas(const CounterSnapshot& before, const CounterSnapshot& after);
// The same change of name and unit, for values as read.
CounterValues with_data_in_bytes(CounterValues values);

// From deltas. Absent where no byte counter moved, as on Soft-RoCE, which has none.
std::optional<std::uint64_t> bytes_sent(const CounterValues& deltas);
std::optional<std::uint64_t> bytes_received(const CounterValues& deltas);

// `error` is the link's or the card's doing. What an application can cause by itself, such as a flushed queue or a
// wrong key, is `other`.
enum class CounterClass : std::uint8_t { traffic, error, retry, congestion, other };
RDMA_PROBE_ENUM_NAMES(CounterClass, "traffic", "error", "retry", "congestion", "other")

constexpr bool tells_of_trouble(CounterClass kind) {
  return kind != CounterClass::traffic && kind != CounterClass::other;
}

struct CounterMeaning {
  CounterClass kind = CounterClass::other;
  std::string_view explanation;  // a phrase without a full stop; empty for an unknown counter
};
CounterMeaning counter_meaning(std::string_view name);
CounterValues counters_of_class(CounterValues values, CounterClass kind);
// Whether loss_events looks at this counter.
bool counts_lost_packets(std::string_view name);
// From deltas: how often packets were lost or resent. One loss moves several counters, so this is the greatest.
std::uint64_t loss_events(const CounterValues& deltas);

}  // namespace rdma_probe::node
