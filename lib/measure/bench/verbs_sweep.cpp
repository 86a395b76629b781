// The client reads and writes at once, so one burst loads both directions of a flow and the server has nothing to do.

#include <thread>

#include "bench/sweep.hpp"
#include "transport/verbs_link.hpp"

namespace rdma_probe::bench {
namespace {

// Hundreds of round trips on a real fabric.
constexpr Duration least_verbs_burst = 500us;

transport::Request small_request(const transport::VerbsLink& link) {
  transport::Request small = link.test_request();
  small.size_bytes = 8;
  return small;
}

class Bursts {
 public:
  Bursts(const End& end, transport::VerbsLink& link)
      : end_(end),
        link_(link),
        small_(link.connection(), small_request(link), 1),
        write_(link.connection(), link.test_request(), 1),
        read_(link.connection(),
              {IBV_WR_RDMA_READ, end.region.target_offset(), link.connection().peer.source_address,
               static_cast<std::uint32_t>(end.spec.size_bytes)},
              1) {}

  void open_lanes() {
    for (transport::Lane& lane : link_.lanes()) link_.post(lane, small_, 1, true);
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
  Burst burst(std::size_t flow) {
    transport::Lane& lane = link_.lanes()[flow];
    if (!note_delay(flow) || !note_delay(flow)) return {};
    const Clock::time_point began = Clock::now();
    Clock::time_point moved_at = began;
    std::uint64_t posted = 0;
    do {
      const std::uint64_t room =
          std::clamp<std::uint64_t>(posted - lane.outstanding, 2, std::max(link_.send_depth(), 2U));
      for (; moved_at - began < least_verbs_burst && lane.outstanding + 2 <= room; posted += 2) {
        link_.post(lane, read_, 1, false);
        link_.post(lane, write_, 1, true);
      }
      const std::uint32_t outstanding = lane.outstanding;
      poll(moved_at);
      if (lane.outstanding != outstanding) moved_at = Clock::now();
      if (lane.failed || Clock::now() - moved_at > stall_limit()) return {};
    } while (lane.outstanding > 0 || moved_at - began < least_verbs_burst);
    const std::uint64_t bytes = posted * end_.spec.size_bytes;
    return {static_cast<double>(bytes) / 2 * 8 / to_seconds(moved_at - began) / 1e9,
            static_cast<std::uint32_t>(bytes / link_.connection().mtu_bytes)};
  }

 private:
  // A retest must tell a stall from a few losses in a row.
  Duration stall_limit() const { return from_seconds(end_.settings.timeout_s / (end_.sweep.traces ? 1 : 2)); }

  // False if a small packet gets no answer.
  bool note_delay(std::size_t flow) {
    transport::Lane& lane = link_.lanes()[flow];
    const Clock::time_point began = Clock::now();
    for (link_.post(lane, small_, 1, true); lane.outstanding > 0 && !lane.failed; poll(began)) {
      if (Clock::now() - began > stall_limit()) return false;
    }
    std::optional<double>& delay_us = end_.outcome.flow_results[flow].delay_us;
    const double now_us = to_seconds(Clock::now() - began) * 1e6;
    delay_us = std::min(now_us, delay_us.value_or(now_us));
    return !lane.failed;
  }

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
  transport::RequestChain small_;
  transport::RequestChain write_;
  transport::RequestChain read_;
};

}  // namespace

void sweep_verbs(const End& end) {
  transport::VerbsLink link(*end.device, end.region, end.spec, end.rendezvous);
  end.outcome.mtu_bytes = link.connection().mtu_bytes;
  end.wait_for_start();
  Bursts bursts(end, link);
  if (end.is_client()) bursts.open_lanes();
  list_flows(end, [&](std::size_t lane) { return link.lanes()[lane].outstanding == 0; });
  const Clock::time_point began = Clock::now();
  if (end.is_client()) {
    load_flows(
        end.outcome.flow_results, end.sweep, [&](std::size_t flow) { return bursts.burst(flow); },
        [&] { return to_seconds(Clock::now() - began); });
  }
  // A first packet that was lost has been sent again by now.
  for (std::size_t flow = 0; flow < end.outcome.flow_results.size(); ++flow)
    end.outcome.flow_results[flow].opened |= link.lanes()[flow].outstanding == 0 && !link.lanes()[flow].failed;
  const std::vector<std::uint16_t> chosen = agree_on_flows_to_trace(end);
  const std::string peer_ip = transport::ip_of_gid(link.connection().peer.gid);
  end.report_leaf(peer_ip);
  trace_flows(end, peer_ip, chosen, transport::Tracer::roce_flow);
}

}  // namespace rdma_probe::bench
