#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>

#include "base/deadline.hpp"
#include "base/files.hpp"
#include "model/nic.hpp"

namespace rdma_probe::watch {

// Long beside a packet, and beside a counter's cache.
inline constexpr Duration peak_span = 100ms;

// The most that a port carried over any `peak_span`.
struct Peak {
  double send_gbps = 0;
  double receive_gbps = 0;
  double longest_gap_s = 0;  // between two readings
  RDMA_PROBE_FIELDS(send_gbps, receive_gbps, longest_gap_s)
};

// Each rate is a lower bound: a span lasts from before its first reading until after its last.
class PeakFinder {
 public:
  explicit PeakFinder(Duration cache_lifespan = {}) : cache_lifespan_(cache_lifespan) {}

  void add(Clock::time_point began, Clock::time_point ended, std::array<std::uint64_t, 2> bytes);
  // Since the last call.
  Peak take(Clock::time_point now);

 private:
  struct ByteReading {
    Clock::time_point began;
    std::array<std::uint64_t, 2> bytes;
  };

  Duration cache_lifespan_;
  std::deque<ByteReading> readings_;
  Peak peak_;
};

// Reads a NIC's byte counters a hundred times a second, on a thread of its own, since a read may block.
class PeakMeter {
 public:
  explicit PeakMeter(const Nic& nic, const Path& sysroot = "/");

  // Since the last call. Absent for a card that counts its bytes too seldom, or not at all.
  std::optional<Peak> take();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;  // the thread ends once it is gone
};

}  // namespace rdma_probe::watch
