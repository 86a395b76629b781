#include "watch/movement.hpp"

#include <fmt/format.h>

#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "watch/ranking.hpp"
#include "watch/sampler.hpp"
#include "watch/tcp_sockets.hpp"

namespace rdma_probe::watch {
namespace {

const Nic ndr_port{.name = "mlx5_0", .kind = NicKind::infiniband, .state = "active", .rate_gbps = 400};

Reading reading_at(Duration when, node::CounterValues values, Duration took = 1ms) {
  return {{std::move(values)}, Clock::time_point(when), Clock::time_point(when + took)};
}

NicSample over_two_seconds(node::CounterValues before, node::CounterValues after) {
  return sample_between(ndr_port, reading_at(0s, std::move(before)), reading_at(2s, std::move(after)));
}

TEST_CASE("port_xmit_data counts words of four bytes") {
  const NicSample sample = over_two_seconds({{"port_xmit_data", 7}, {"port_rcv_data", 5}},
                                            {{"port_xmit_data", 7 + 12'500'000'000}, {"port_rcv_data", 5}});
  CHECK(sample.send_gbps.value_or(-1) == Approx(200));
  CHECK(sample.receive_gbps == 0.0);
}

TEST_CASE("what a port does not count is absent, not zero") {
  const NicSample sample = over_two_seconds({{"symbol_error", 4}}, {{"symbol_error", 4}, {"packet_seq_err", 900}});
  REQUIRE(sample.errors);
  CHECK(sample.errors->count == 0);
  CHECK_FALSE((sample.retries || sample.pause_frames || sample.send_gbps || sample.packets));
  CHECK_THAT(sample_between(ndr_port, reading_at(0s, {}), std::nullopt).notes.at(0), Mentions("did not answer"));
}

TEST_CASE("a card that hangs from the start is neither idle nor down") {
  const Nic hung{.name = "mlx5_0", .kind = NicKind::infiniband, .state = "unknown"};
  const JobSample job{.nodes = {{"gpu1", {sample_between(hung, std::nullopt, std::nullopt)}}}};
  CHECK(rank_nics(job, {}).nics.at(0).status == NicStatus::unknown);
}

TEST_CASE("after a wrap or a reset the counts are lower bounds and there is no rate") {
  const NicSample sample = over_two_seconds({{"packet_seq_err", UINT32_MAX - 5}, {"tx_bytes", 4'000'000'000}},
                                            {{"packet_seq_err", 30}, {"tx_bytes", 4'000'000'500}});
  REQUIRE(sample.retries);
  CHECK(sample.retries->count == 30);
  CHECK(sample.retries->at_least);
  CHECK_FALSE(sample.send_gbps);
}

TEST_CASE("a counter that is stuck at its maximum does not pass for a quiet one") {
  const node::CounterValues full{{"symbol_error", UINT16_MAX},
                                 {"port_xmit_discards", UINT16_MAX},
                                 {"port_xmit_data", UINT32_MAX},
                                 {"packet_seq_err", 3}};
  const NicSample sample = over_two_seconds(full, full);
  REQUIRE((sample.errors && sample.retries));
  CHECK(sample.errors->at_least);
  CHECK_FALSE(sample.retries->at_least);
  CHECK_FALSE(sample.send_gbps);
  CHECK_THAT(sample.notes.at(0), Mentions("port_xmit_data, port_xmit_discards, symbol_error"));
}

TEST_CASE("one loss moves several counters and is counted once on each side") {
  const node::CounterValues after{{"packet_seq_err", 40}, {"roce_adp_retrans", 38}, {"out_of_sequence", 25},
                                  {"out_of_buffer", 999}, {"rx_pfc_frames", 7},     {"tx_pfc_frames", 2}};
  node::CounterValues before = after;
  for (auto& entry : before) entry.second = 0;
  const NicSample sample = over_two_seconds(before, after);
  REQUIRE((sample.retries && sample.pause_frames));
  CHECK(sample.retries->count == 65);
  CHECK(sample.pause_frames->count == 9);
}

TEST_CASE("a rate that cannot be true, or cannot be timed, is left out") {
  CHECK_FALSE(over_two_seconds({{"tx_bytes", 0}}, {{"tx_bytes", 200'000'000'000}}).send_gbps);
  const Reading after = reading_at(2s, {{"tx_bytes", 1000}});
  Reading seldom = reading_at(0s, {{"tx_bytes", 0}});
  CHECK(sample_between(ndr_port, seldom, after).send_gbps);
  seldom.counters.byte_refresh = 1s;
  CHECK_FALSE(sample_between(ndr_port, seldom, after).send_gbps);
  // The length that the node asks for is enough, although the readings' own time comes off it.
  const Reading late = reading_at(shortest_interval(seldom.counters) + 1ms, {{"tx_bytes", 1000}});
  CHECK(sample_between(ndr_port, seldom, late).send_gbps);
}

TEST_CASE("a reading that the job held up gives no rate, but still tells packets and idleness") {
  const auto slowly_read = [](std::uint64_t bytes) {
    return sample_between(ndr_port, reading_at(0s, {{"tx_bytes", 0}, {"tx_pkts", 0}, {"rx_pkts", 0}}, 500ms),
                          reading_at(2s, {{"tx_bytes", bytes}, {"tx_pkts", bytes / 1000}, {"rx_pkts", 0}}));
  };
  CHECK_FALSE(slowly_read(1'000'000'000).send_gbps);
  CHECK(slowly_read(1'000'000'000).packets == 1'000'000U);
  CHECK(slowly_read(0).send_gbps == 0.0);
}

TEST_CASE("TCP's counts wrap, start at zero on a new socket, and leave out needless resends") {
  const TcpSockets before{{1, {"10.0.0.1", "10.0.0.2", UINT32_MAX - 99, 50, 10}}, {2, {"10.0.0.1", "10.0.0.9", 5, 5}}};
  const TcpSockets after{{1, {"10.0.0.1", "10.0.0.2", 900, 80, 20, 0, 1'000'000}},
                         {3, {"10.0.0.1", "10.0.0.2", 100, 1, 0, 0, 100'000}},
                         {4, {"10.1.0.1", "10.1.0.2", 100, 9, 0, 0, 100'000}}};
  const std::vector<TcpFlow> flows = flows_from({"10.0.0.1"}, before, after);
  REQUIRE(flows.size() == 1);
  CHECK(flows[0].packets == 1100);
  CHECK(flows[0].lost_packets == 21);
}

TEST_CASE("a flow is stalled only while none of its connections gets through") {
  const TcpSockets before{{1, {"10.0.0.1", "10.0.0.2", 500, 3, 0, 3}}};
  TcpSockets after = before;
  CHECK(flows_from({"10.0.0.1"}, before, after).at(0).stalled);
  after[2] = {"10.0.0.1", "10.0.0.2", 100, 0, 0, 0, 100'000};
  CHECK_FALSE(flows_from({"10.0.0.1"}, before, after).at(0).stalled);
}

TEST_CASE("packets that got no answer give no rate of loss, and show no link to work") {
  const TcpSockets before{{1, {"10.0.0.1", "10.0.0.2", 500, 0, 0, 0, 7000}}};
  const auto flows_after = [&](std::uint32_t packets, int timeouts, std::uint64_t bytes) {
    const auto resent = static_cast<std::uint32_t>(timeouts);
    return flows_from({"10.0.0.1"}, before,
                      {{1, {"10.0.0.1", "10.0.0.2", 500 + packets, resent, 0, timeouts, 7000 + bytes}}});
  };
  CHECK(flows_after(12, 2, 0).empty());
  CHECK(flows_after(14, 4, 0).at(0).stalled);
  CHECK(flows_after(14, 4, 0).at(0).packets == 0);
  // The link died during the interval.
  CHECK(flows_after(900, 2, 1'000'000).at(0).timed_out);
  CHECK_FALSE(flows_after(900, 0, 1'000'000).at(0).timed_out);
}

TEST_CASE("the sampler reads a port's folder, and sees the port go down") {
  const Scratch root;
  const auto set = [&](const char* file, std::string_view content) {
    root.write(fmt::format("sys/class/infiniband/mlx5_0/ports/1/{}", file), content);
  };
  set("link_layer", "InfiniBand\n");
  set("state", "4: ACTIVE\n");
  set("counters/symbol_error", "10\n");
  set("counters/port_rcv_errors", "N/A (no PMA)\n");
  set("hw_counters/lifespan", "12\n");
  Sampler sampler("", root.path());
  CHECK(sampler.shortest_interval() == 12ms);
  sampler.start();
  set("counters/symbol_error", "52\n");
  set("state", "1: DOWN\n");
  const std::vector<NicSample> nics = sampler.finish();
  REQUIRE(nics.size() == 1);
  CHECK(nics[0].counters == node::CounterValues{{"symbol_error", 42}});
  CHECK((nics[0].was_active && !nics[0].is_active));
  CHECK_THROWS_WITH(Sampler("mlx5_9", root.path()), Mentions("--dev"));
}

}  // namespace
}  // namespace rdma_probe::watch
