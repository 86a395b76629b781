#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

// What happened when. Times are seconds since the run's traffic began, which in a soak means the load.
namespace rdma_probe {
inline namespace model {

// One end of a link, by name.
struct PortName {
  std::string node;
  std::string device;
  int port = 1;
  RDMA_PROBE_FIELDS(node, device, port)
};

enum class EventKind : std::uint8_t {
  stall,      // a flow delivered nothing
  dip,        // a flow delivered a small share of its usual rate
  starved,    // a flow got a small share of what the others into the same NIC got
  link_down,  // a port lost its link
  errors,     // a port's error counters moved
};
RDMA_PROBE_ENUM_NAMES(EventKind, "stall", "dip", "starved", "link-down", "errors")

// It happened to a port, or to the flow from that port to `peer`.
struct Event {
  std::string kind;  // an EventKind; as text, so that readers pass over new ones
  double at_s = 0;
  double for_s = 0;
  std::string node;
  std::string device;
  int port = 1;
  std::optional<PortName> peer;
  std::optional<double> share;                  // of the usual rate, that the flow kept
  std::optional<std::uint32_t> sender_flows;    // how many flows the port was sending at the time
  std::optional<std::uint32_t> receiver_flows;  // how many the peer was receiving
  std::optional<bool> busy;                     // other traffic on one of the ports may account for it
  std::optional<bool> still_down;               // when the run ended
  std::optional<std::string> counter;           // that moved the most
  std::optional<std::uint64_t> count;
  std::optional<std::string> at;  // `at_s` in UTC: 2026-01-31T12:00:05.510Z
  RDMA_PROBE_FIELDS(kind, at_s, at, for_s, node, device, port, peer, share, sender_flows, receiver_flows, busy,
                    still_down, counter, count)

  bool is(EventKind wanted) const { return kind == name_of(wanted); }
};

// A NIC's rate in one direction, in equal intervals. Where it was not sampled for a while, another series follows.
struct RateSeries {
  std::string node;
  std::string device;
  int port = 1;
  std::string direction;  // "send" or "receive"
  double start_s = 0;
  double interval_s = 0;
  std::vector<double> gbps;      // the mean of each interval
  std::vector<double> min_gbps;  // its lowest sample; empty where an interval is one sample
  RDMA_PROBE_FIELDS(node, device, port, direction, start_s, interval_s, gbps, min_gbps)
};

// One NIC over a whole soak. Rates are means over the time for which it had flows.
struct SoakedNic {
  std::string node;
  std::string device;
  int port = 1;
  std::optional<double> send_gbps;
  std::optional<double> receive_gbps;
  std::optional<double> share;  // of what its receivers took in, that came from this NIC
  std::optional<double> idle_latency_us;
  std::optional<double> loaded_latency_us;
  std::map<std::string, std::uint64_t> counters;  // of errors, retries and congestion, that moved
  RDMA_PROBE_FIELDS(node, device, port, send_gbps, receive_gbps, share, idle_latency_us, loaded_latency_us, counters)
};

struct Soak {
  std::string pattern;
  double duration_s = 0;
  std::uint32_t turns = 0;               // sets of partners
  std::optional<double> bisection_gbps;  // from one half of every rail to the other, one way
  std::vector<SoakedNic> nics;
  RDMA_PROBE_FIELDS(pattern, duration_s, turns, bisection_gbps, nics)
};

struct Timeline {
  std::optional<std::int64_t> started_at_unix_ms;  // to find an event in the logs of a host or switch
  std::vector<Event> events;
  std::vector<RateSeries> series;
  std::optional<Soak> soak;
  RDMA_PROBE_FIELDS(started_at_unix_ms, events, series, soak)
};

}  // namespace model
}  // namespace rdma_probe
