#include "watch/ranking.hpp"

#include <algorithm>

#include "base/table.hpp"
#include "base/text.hpp"
#include "made_up_jobs.hpp"
#include "support/catch.hpp"

namespace rdma_probe::watch {
namespace {

void set_retries(NicSample& nic, std::uint64_t count) {
  nic.retries = EventCount{count};
  nic.counters["packet_seq_err"] = count;
}

TEST_CASE("faults rank above what a job's pattern can cause") {
  JobSample job = rdma_job(16, 1);
  job.nodes[1].nics[0].send_gbps = job.nodes[1].nics[0].receive_gbps = 100;
  job.nodes[2].nics[0].counters["rx_pfc_frames"] = 500;
  set_retries(job.nodes[3].nics[0], 100);
  CHECK_FALSE(rank_nics(job, {}).nics[0].fault);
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
  add_bursts(job, {});
  REQUIRE(rank_nics(job, {}).verdict == Verdict::healthy);
  SECTION("no burst was sent") { job.burst_groups.clear(); }
  SECTION("NCCL's port is there, and does not answer") { job.nccl.emplace(); }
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

TEST_CASE("a dead link is unreachable, at both ends until a third NIC tells them apart") {
  JobSample job = tcp_job(5);
  for (NodeSample& node : job.nodes) node.nics[0].send_gbps = node.nics[0].receive_gbps = 0;
  job.nodes[0].nics[0].flows->push_back({.peer_address = "192.0.2.1", .stalled = true});
  job.nodes[1].nics[0].flows->push_back({.peer_address = "gpu2", .stalled = true});
  SECTION("one flow") {
    CHECK(standing_out(job) == "gpu1 unreachable, gpu2 unreachable");
    CHECK_THAT(screen_text(rank_nics(job, {}), 10), Mentions("gpu1 mlx5_0 and gpu2 mlx5_0 rank first (unreachable)"));
  }
  SECTION("the next flow of a ring") {
    job.nodes[2].nics[0].flows->push_back({.peer_address = "gpu3", .stalled = true});
    CHECK(standing_out(job) == "gpu2 unreachable");
    CHECK_FALSE(rank_nics(job, {}).nics[0].loss_percent);
  }
  SECTION("a flow that worked until the NIC died does not clear it") {
    job.nodes[2].nics[0].flows->push_back({.peer_address = "gpu3", .stalled = true});
    job.nodes[2].nics[0].flows->push_back({.peer_address = "gpu4", .packets = 900, .timed_out = true});
    CHECK(standing_out(job) == "gpu2 unreachable");
  }
  SECTION("the sender's flow to another") {
    add_flow(job, 1, 4, 0);
    CHECK(standing_out(job) == "gpu2 unreachable");
  }
  SECTION("a reach check") {
    job.reach_checks = {{2, 3, true}};
    CHECK(standing_out(job) == "gpu1 unreachable");
  }
  SECTION("both reach others") {
    job.reach_checks = {{0, 1, true}, {2, 3, true}};
    CHECK(standing_out(job) == "gpu1 unreachable, gpu2 unreachable");
  }
}

TEST_CASE("reach checks alone name a NIC only if it fails twice with NICs that work") {
  JobSample job = quiet_job(4);
  job.reach_checks = {{0, 1, false}, {1, 2, false}, {2, 3, false}, {3, 0, false}};
  CHECK(standing_out(job).empty());
  CHECK_THAT(rank_nics(job, {}).reason.value_or(""), Mentions("firewall"));
  job.reach_checks = {{0, 1, true}, {1, 2, false}};
  CHECK(standing_out(job).empty());
  job.reach_checks.push_back({2, 0, false});
  CHECK(standing_out(job) == "gpu2 unreachable");
}

TEST_CASE("RDMA is unused if the job's nodes talk over a plain interface beside idle ports") {
  JobSample job = tcp_job(4);
  for (NodeSample& node : job.nodes) {
    node.nics[0].device = "eth0";
    node.nics.push_back(
        {.device = "mlx5_0", .kind = NicKind::infiniband, .span_s = 3, .send_gbps = 0, .receive_gbps = 0});
  }
  bool is_unused = true;
  SECTION("over the management port") {}
  SECTION("over IPoIB, which the port counts too") {
    for (NodeSample& node : job.nodes) {
      node.nics[1].netdev = "eth0";
      node.nics[1].send_gbps = node.nics[1].receive_gbps = 1.03 * node.nics[0].send_gbps.value_or(0);
    }
  }
  SECTION("not if they only read from a file server") {
    for (NodeSample& node : job.nodes)
      node.nics[0].flows->push_back({.peer_address = "192.0.2.1", .bytes = 230'000'000'000});
    is_unused = false;
  }
  SECTION("not if RDMA carries traffic too") {
    for (NodeSample& node : job.nodes) node.nics[1].send_gbps = node.nics[1].receive_gbps = 100;
    is_unused = false;
  }
  const Ranking ranking = rank_nics(job, {});
  CHECK(ranking.count(NicStatus::rdma_unused) == (is_unused ? 4 : 0));
  CHECK(ranking.reason.value_or("").starts_with("rdma-unused: the job sends over eth0") == is_unused);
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
