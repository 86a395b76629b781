#pragma once

#include "bench/flow_sampler.hpp"
#include "bench/settings.hpp"
#include "transport/region.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe::bench {

// What an end gets from the agent that runs it. Each may be left out.
struct Hooks {
  FlowSampler* sampler = nullptr;
  std::function<bool()> takes_turns;     // whether another NIC is being driven from this core
  std::function<void()> when_connected;  // may wait
  // Of a soak, whose sampler ends the traffic.
  std::optional<Clock::time_point> window_start;
  std::optional<std::uint32_t> messages_in_flight;
};

// One end of one measurement: what to run, with what, and where the result goes.
struct End {
  const BenchSettings& settings;
  const transport::LinkSpec& spec;
  const transport::Device* device;  // null for TCP
  const transport::Region& region;
  transport::Rendezvous& rendezvous;
  bool verify;       // with the user's settings for its length, or just enough to prove the path
  bool shares_core;  // with the other end
  Outcome& outcome;
  Sweep sweep = {};
  Hooks hooks = {};
  bool finds_leaf = false;

  bool is_client() const { return spec.side == Side::client; }
  bool both_ways() const { return sweep.flow_count == 0 && settings.both_ways(spec.test); }
  bool takes_turns() const { return hooks.takes_turns && hooks.takes_turns(); }
  bool drives() const { return is_client() || both_ways(); }
  EndFacts& facts() const { return is_client() ? outcome.client : outcome.server; }

  // Returns when the other end is ready for this one's traffic.
  void wait_for_start() const;
  // Whether a verification that has come this far is long enough.
  bool verified_enough(std::uint64_t messages, Duration elapsed) const;
  // Of something that is `unit_bytes` long: messages, or bytes.
  void report_bandwidth(const Rate& rate, std::uint64_t unit_bytes) const;
  // Of a link that has been reached, if the planner wants to know.
  void report_leaf(const std::string& peer_ip) const;
  // For a rate that the processor held back.
  void report_cpu_limit(std::string_view advice) const;
};

// Notes how much an end sent or fetched, also where the measurement ends in an exception.
template <class Count>
class TrafficCount {
 public:
  TrafficCount(const End& end, Count count) : end_(end), count_(count) {}
  TrafficCount(const TrafficCount&) = delete;
  TrafficCount& operator=(const TrafficCount&) = delete;
  ~TrafficCount() { end_.facts().traffic.own_payload_bytes = count_(); }

 private:
  const End& end_;
  Count count_;
};

// Connects, verifies and measures. The serving end runs until the client stops, which it may see as an exception.
void run_end(const End& end);

// The size of each area of a Region for messages of this size.
std::size_t area_bytes_needed(std::uint64_t size_bytes, bool verify);
// How long a peer may be silent: the user's timeout, plus what a very slow link needs for the messages in flight.
Duration patience_for(const BenchSettings& settings, std::uint64_t size_bytes, std::uint32_t lanes, bool reach_only);
// After this long a measurement cannot be making progress any more.
Duration longest_measurement(const BenchSettings& settings, std::uint64_t size_bytes, std::uint32_t lanes);

}  // namespace rdma_probe::bench
