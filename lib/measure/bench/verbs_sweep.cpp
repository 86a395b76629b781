// The client reads and writes at once, so one burst loads both directions of a flow and the server has nothing to do.

#include <arpa/inet.h>

#include <thread>

#include "bench/sweep.hpp"
#include "transport/trace.hpp"
#include "transport/verbs_link.hpp"

namespace rdma_probe::bench {
namespace {

// Hundreds of round trips on a real fabric.
constexpr Duration least_verbs_burst = 500us;

class Bursts {
 public:
  Bursts(const End& end, transport::VerbsLink& link)
      : end_(end),
        link_(link),
        write_(link.connection(), link.test_request(), 1),
        read_(link.connection(),
              {IBV_WR_RDMA_READ, end.region.target_offset(), link.connection().peer.source_address,
               static_cast<std::uint32_t>(end.spec.size_bytes)},
              1) {}

  void open_lanes() {
    transport::Request small = link_.test_request();
    small.size_bytes = 8;
    transport::RequestChain chain(link_.connection(), small, 1);
    for (transport::Lane& lane : link_.lanes()) link_.post(lane, chain, 1, true);
    const Duration limit = end_.spec.opening_limit.value_or(end_.spec.patience);
    const Clock::time_point began = Clock::now();
    const auto is_waiting = [](const transport::Lane& lane) { return lane.outstanding > 0 && !lane.failed; };
    bool answered = false;
    for (Deadline deadline(limit); std::any_of(link_.lanes().begin(), link_.lanes().end(), is_waiting);) {
      const bool expired = deadline.expired();
      if (!poll(began) && expired) break;
      if (link_.completed() == 0 || std::exchange(answered, true)) continue;
      deadline = deadline.within(end_.spec.time_for_other_flows(Clock::now() - began));
    }
    if (!answered) link_.throw_stalled(limit);
  }

  // No more is under way than has completed, so the end of the burst takes no longer than the rest did.
  Burst burst(transport::Lane& lane) {
    const BurstLimits limits = burst_limits(end_, least_verbs_burst);
    const Clock::time_point began = Clock::now();
    Clock::time_point moved_at = began;
    std::uint64_t posted = 0;
    do {
      const std::uint64_t room =
          std::clamp<std::uint64_t>(posted - lane.outstanding, 2, std::max(link_.send_depth(), 2U));
      for (; moved_at - began < limits.least && lane.outstanding + 2 <= room; posted += 2) {
        link_.post(lane, read_, 1, false);
        link_.post(lane, write_, 1, true);
      }
      const std::uint32_t outstanding = lane.outstanding;
      poll(moved_at);
      if (lane.outstanding != outstanding) moved_at = Clock::now();
      if (lane.failed || Clock::now() - moved_at > limits.silence) return {};
    } while (lane.outstanding > 0 || moved_at - began < limits.least);
    const std::uint64_t bytes = posted * end_.spec.size_bytes;
    return {static_cast<double>(bytes) / 2 * 8 / to_seconds(moved_at - began) / 1e9,
            static_cast<std::uint32_t>(bytes / link_.connection().mtu_bytes)};
  }

 private:
  // Spins at first, and sleeps through a small part of a long silence.
  bool poll(Clock::time_point quiet_since) {
    if (link_.poll_each_lane()) return true;
    end_.rendezvous.throw_if_peer_ended();
    const Duration quiet = Clock::now() - quiet_since;
    if (quiet > least_verbs_burst) std::this_thread::sleep_for(std::min<Duration>(quiet / 8, 2ms));
    return false;
  }

  const End& end_;
  transport::VerbsLink& link_;
  transport::RequestChain write_;
  transport::RequestChain read_;
};

// A RoCE v2 GID is an IPv6 address, or an IPv4 one mapped into that form.
std::string ip_of(const std::string& gid) {
  const bool v4 = gid.starts_with(std::string(10, '\0') + "\xff\xff");
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(v4 ? AF_INET : AF_INET6, gid.data() + (v4 ? 12 : 0), text.data(), text.size());
  return text.data();
}

}  // namespace

void sweep_verbs(const End& end) {
  transport::VerbsLink link(*end.device, end.region, end.spec, end.rendezvous);
  end.outcome.mtu_bytes = link.connection().mtu_bytes;
  end.wait_for_start();
  Bursts bursts(end, link);
  if (end.is_client()) bursts.open_lanes();
  list_flows(end, [&](std::size_t lane) { return link.lanes()[lane].outstanding == 0; });
  if (end.is_client()) load_flows(end, [&](std::size_t lane) { return bursts.burst(link.lanes()[lane]); });
  end.rendezvous.barrier();
  if (!end.sweep.traces) return;
  const transport::Tracer tracer(end.spec, ip_of(link.connection().peer.gid));
  for (FlowResult& flow : end.outcome.flow_results) flow.hops = tracer.trace_roce(flow.label);
}

}  // namespace rdma_probe::bench
