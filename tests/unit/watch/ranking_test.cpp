#include "watch/ranking.hpp"

#include <algorithm>

#include "base/table.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"

namespace rdma_probe::watch {
namespace {

constexpr std::uint64_t usual_packets = 1'000'000;

JobSample rdma_job(int node_count, int rail_count) {
  JobSample job{.job = "1", .interval_s = 3};
  for (int node = 0; node < node_count; ++node) {
    job.nodes.push_back({fmt::format("gpu{}", node)});
    for (int rail = 0; rail < rail_count; ++rail) {
      const double gbps = 300 + (node * 7 + rail) % 30;
      job.nodes.back().nics.push_back({.device = fmt::format("mlx5_{}", rail),
                                       .kind = NicKind::roce,
                                       .span_s = 3,
                                       .send_gbps = gbps,
                                       .receive_gbps = gbps,
                                       .packets = usual_packets,
                                       .errors = EventCount{},
                                       .retries = EventCount{},
                                       .pause_frames = EventCount{}});
    }
  }
  return job;
}

void set_retries(NicSample& nic, std::uint64_t count) {
  nic.retries = EventCount{count};
  nic.counters["packet_seq_err"] = count;
}

JobSample tcp_job(int node_count) {
  JobSample job = rdma_job(node_count, 1);
  for (NodeSample& node : job.nodes) {
    NicSample& nic = node.nics[0];
    nic.kind = NicKind::ethernet;
    nic.retries.reset();
    nic.addresses = {node.node, "172.17.0.1"};
    nic.flows.emplace();
  }
  return job;
}

void add_flow(JobSample& job, int from, int to, std::uint64_t lost, std::uint64_t packets = usual_packets) {
  job.nodes.at(from).nics[0].flows->push_back({job.nodes.at(to).node, packets, lost});
}

// "gpu3 lossy, gpu4 slow": all that stand out, in their order.
std::string standing_out(const JobSample& job) {
  std::vector<std::string> names;
  for (const RankedNic& nic : rank_nics(job, {}).nics) {
    if (nic.status < NicStatus::ok) names.push_back(fmt::format("{} {}", nic.node, name_of(nic.status)));
  }
  return join(names, ", ");
}

TEST_CASE("faults rank above what a job's pattern can cause") {
  JobSample job = rdma_job(16, 1);
  job.nodes[1].nics[0].send_gbps = job.nodes[1].nics[0].receive_gbps = 100;
  job.nodes[2].nics[0].counters["rx_pfc_frames"] = 500;
  set_retries(job.nodes[3].nics[0], 100);
  CHECK(rank_nics(job, {}).verdict == Verdict::healthy);
  set_retries(job.nodes[4].nics[0], 10'000);
  set_retries(job.nodes[5].nics[0], 20'000);
  job.nodes[6].nics[0].errors = EventCount{50};
  job.nodes[7].nics[0].is_active = false;
  CHECK(standing_out(job) ==
        "gpu7 down, gpu6 errors, gpu5 lossy, gpu4 lossy, gpu3 resending, gpu2 congested, gpu1 slow");
  CHECK(rank_nics(job, {}).verdict == Verdict::faulty);
}

TEST_CASE("what every NIC does a little of, and rails that the job loads unequally, accuse nobody") {
  JobSample job = rdma_job(16, 3);
  std::uint64_t count = 100;
  for (NodeSample& node : job.nodes) {
    for (NicSample& nic : node.nics) {
      set_retries(nic, count += 5);
      nic.counters["port_xmit_wait"] = count * 1000;
    }
    node.nics[1].send_gbps = node.nics[1].receive_gbps = 40;
    node.nics[2] = {.device = "mlx5_2", .kind = NicKind::roce, .was_active = false, .is_active = false};
  }
  CHECK(standing_out(job).empty());
  CHECK(rank_nics(job, {}).count(NicStatus::idle) == 16);
}

TEST_CASE("a lossy majority is no excuse") {
  JobSample job = rdma_job(2, 1);
  for (NodeSample& node : job.nodes) set_retries(node.nics[0], 50'000);
  CHECK(standing_out(job) == "gpu0 lossy, gpu1 lossy");
}

TEST_CASE("the reason for a loss names a counter that counts losses") {
  JobSample job = rdma_job(3, 1);
  NicSample& nic = job.nodes[0].nics[0];
  set_retries(nic, 50'000);
  for (const char* name : {"duplicate_request", "out_of_buffer", "rnr_nak_retry_err"}) nic.counters[name] = 900'000;
  CHECK(rank_nics(job, {}).nics[0].reason.value_or("") == "packet_seq_err +50000");
}

TEST_CASE("silence is not health") {
  JobSample job = rdma_job(3, 1);
  SECTION("a node gave no answer") { job.absent_nodes.push_back({"gpu9", "no answer"}); }
  SECTION("a NIC gave none") { job.nodes[1].nics[0] = {.device = "mlx5_0", .kind = NicKind::roce}; }
  SECTION("nothing was sent") {
    for (NodeSample& node : job.nodes) node.nics[0].send_gbps = node.nics[0].receive_gbps = 0;
  }
  CHECK(rank_nics(job, {}).verdict == Verdict::untested);
  CHECK_THAT(screen_text(rank_nics(job, {}), 10), Mentions("Verdict: untested"));
}

TEST_CASE("a lower bound is shown as one, and gives no share") {
  JobSample job = rdma_job(3, 1);
  job.nodes[0].nics[0].errors = EventCount{0, true};
  job.nodes[0].nics[0].retries = EventCount{12, true};
  const Ranking ranking = rank_nics(job, {});
  CHECK_FALSE(ranking.nics[0].loss_percent);
  CHECK_THAT(join(split(screen_text(ranking, 10), " "), " "), Mentions("gpu0 mlx5_0 resending ? >=12"));
}

TEST_CASE("over TCP the loss is laid on the end that accounts for it") {
  JobSample job = tcp_job(6);
  SECTION("a ring, and a NIC that loses in both directions") {
    for (int node = 0; node < 6; ++node) add_flow(job, node, (node + 1) % 6, node == 2 || node == 3 ? 20'000 : 0);
    CHECK(standing_out(job) == "gpu3 lossy");
  }
  SECTION("only the senders count what a bad receiver loses, and their flows to it are slow") {
    for (int node = 0; node < 6; ++node) {
      for (const int peer : {(node + 1) % 6, (node + 5) % 6})
        peer == 3 ? add_flow(job, node, peer, 200, 10'000) : add_flow(job, node, peer, 0);
    }
    CHECK(standing_out(job) == "gpu3 lossy");
  }
  SECTION("a server that is clean with its other clients") {
    for (int node = 1; node < 6; ++node) add_flow(job, 0, node, node == 4 ? 50'000 : 0);
    CHECK(standing_out(job) == "gpu4 lossy");
  }
  SECTION("one flow cannot tell its ends apart") {
    for (int node = 0; node < 6; ++node) add_flow(job, node, (node + 1) % 6, node == 2 ? 20'000 : 0);
    CHECK(standing_out(job) == "gpu2 lossy, gpu3 lossy");
    CHECK_THAT(screen_text(rank_nics(job, {}), 10), Mentions("gpu2 mlx5_0 and gpu3 mlx5_0 rank first"));
  }
  SECTION("a dead link, on which TCP has all but stopped resending") {
    job.nodes[0].nics[0].flows->push_back({.peer_address = "192.0.2.1", .stalled = true});
    job.nodes[2].nics[0].flows->push_back({.peer_address = "gpu3", .stalled = true});
    job.nodes[3].nics[0].flows->push_back({.peer_address = "gpu4", .stalled = true});
    CHECK(standing_out(job) == "gpu3 lossy");
  }
  SECTION("a host outside the job, unless the NIC has no clean flow") {
    job.nodes[0].nics[0].flows->push_back({"192.0.2.1", usual_packets, 50'000});
    CHECK(standing_out(job) == "gpu0 lossy");
    add_flow(job, 0, 1, 0);
    CHECK(standing_out(job).empty());
  }
  SECTION("one resend of a few packets is no rate") {
    add_flow(job, 0, 1, 1, 3);
    CHECK(standing_out(job).empty());
  }
}

TEST_CASE("4096 nodes fit one screen, whatever is wrong with them") {
  JobSample job = rdma_job(4096, 8);
  for (int node = 0; node < 4096; node += 3) {
    set_retries(job.nodes[node].nics[5], 10'000 + node);
    job.nodes[node].nics[1].notes = {fmt::format("note {}", node % 7)};
    job.absent_nodes.push_back({fmt::format("cpu{}", node), fmt::format("reason {}", node % 5)});
  }
  const std::string screen = screen_text(rank_nics(job, {}), 10);
  CHECK(std::count(screen.begin(), screen.end(), '\n') < 24);
  for (const std::string& line : split(screen, "\n")) CHECK(line.size() <= screen_columns);
  CHECK_THAT(screen, Mentions("gpu4095 mlx5_5 ranks first"));
  CHECK_THAT(screen, Mentions("Not shown: 1356 lossy, 31402 ok"));
}

}  // namespace
}  // namespace rdma_probe::watch
