#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/socket.hpp"
#include "model/measurement.hpp"
#include "model/nic.hpp"
#include "model/outcome.hpp"

namespace rdma_probe::transport {

enum class Completion : std::uint8_t { poll, event };
RDMA_PROBE_ENUM_NAMES(Completion, "poll", "event")

enum class AtomicOperation : std::uint8_t { fetch_add, compare_swap };
RDMA_PROBE_ENUM_NAMES(AtomicOperation, "fetch-add", "compare-swap")

// `automatic` is ibv_wr_* where the provider is known to get it right; `list` is always ibv_post_send.
enum class PostApi : std::uint8_t { automatic, list };
RDMA_PROBE_ENUM_NAMES(PostApi, "auto", "list")

// The user's choices for every link of a run. What is absent is chosen per link.
struct LinkSettings {
  std::optional<std::uint32_t> tx_depth;
  std::optional<std::uint32_t> rx_depth;
  std::optional<std::uint32_t> inline_bytes;
  std::optional<std::uint32_t> outstanding_reads;
  std::optional<int> mtu_bytes;
  std::optional<int> traffic_class;
  std::optional<int> service_level;
  std::optional<int> pkey_index;
  std::optional<PortRange> ports;
  Completion completion = Completion::poll;
  AtomicOperation atomic = AtomicOperation::fetch_add;
  PostApi post_api = PostApi::automatic;
  bool rdma_cm = false;
  bool ece = true;  // the two cards agree on their maker's extensions, as NCCL lets them
  RDMA_PROBE_FIELDS(tx_depth, rx_depth, inline_bytes, outstanding_reads, mtu_bytes, traffic_class, service_level,
                    pkey_index, ports, completion, atomic, post_api, rdma_cm, ece)
};

// One end of one link.
struct LinkSpec {
  const LinkSettings& settings;
  const Nic& nic;
  const NicAddress& address;
  Side side;
  Test test;
  std::uint32_t lanes;  // queue pairs, or TCP streams
  std::uint64_t size_bytes;
  bool reach_only;
  Duration patience;                // how long the peer may stay silent
  std::vector<std::string>& notes;  // for settings that could not be had as asked
  // The reverse check keeps the TCP listener where it was, so that it needs nothing more of a firewall.
  bool client_listens = false;
  FlowLabels* flows = nullptr;  // holds those asked for, and then those in use
  // For a sweep, where some flows may be dead: how long to wait for them. A dead one then does not fail the link.
  std::optional<Duration> opening_limit;
  bool is_retest = false;  // which must tell a dead flow from one that waits in a queue

  int traffic_class() const { return settings.traffic_class.value_or(nic.traffic_class.value_or(0)); }
  // Once one flow of a sweep has opened, after `elapsed`, how much longer the others are given.
  Duration time_for_other_flows(Duration elapsed) const {
    return std::max(opening_limit.value_or(patience) / (is_retest ? 1 : 5), 20 * elapsed);
  }
};

}  // namespace rdma_probe::transport
