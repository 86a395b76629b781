#include "watch/hang.hpp"

#include "made_up_jobs.hpp"
#include "support/catch.hpp"

namespace rdma_probe::watch {
namespace {

std::string text_answer(std::string_view errors, std::string_view warnings) {
  return fmt::format("OK\nJob summary\n===========\n\nErrors\n======\n\n{}\nWarnings\n========\n\n{}", errors,
                     warnings);
}

// Each communicator is the counts of its ranks, by their processes' numbers.
std::string json_answer(const std::vector<std::map<int, int>>& communicators) {
  std::vector<std::string> listed;
  for (const auto& counts : communicators) {
    std::vector<std::string> ranks;
    ranks.reserve(counts.size());
    for (const auto& [pid, count] : counts) {
      ranks.push_back(
          fmt::format(R"({{"rank": {}, "host": "gpu{}", "pid": {}, "collective_counts": {{"AllReduce": {}}}}})",
                      ranks.size(), pid, pid, count));
    }
    listed.push_back(fmt::format(R"({{"size": {}, "ranks": [{}]}})", counts.size(), join(ranks, ",")));
  }
  return fmt::format("OK\nOK\n{{\"communicators\": [{}]}}", join(listed, ","));
}

// "2 on 10.0.0.3, ? on 10.0.0.4".
std::string awaited_in(std::string_view answer) {
  std::vector<std::string> ranks;
  for (const AwaitedRank& rank : read_nccl_status(answer).awaited)
    ranks.push_back(fmt::format("{} on {}", rank.rank ? std::to_string(*rank.rank) : "?", rank.address));
  return join(ranks, ", ");
}

TEST_CASE("NCCL's text names the ranks that are behind, and never one that is ahead") {
  const auto awaited = [](const std::string& counts) {
    return awaited_in(
        text_answer("", "#0-0 (1f) MISMATCH\n  Communicator ranks have different Reduce operation counts\n" + counts));
  };
  CHECK(awaited("  6 ranks have launched up to operation 8\n  2 ranks have not launched any operations\n"
                "  Rank 3 -- GPU 1 (NVML 5) managed by process 7 on node a\n  Rank 4 -- GPU 0 managed by process 8 on "
                "node b\n") == "3 on a, 4 on b");
  CHECK(awaited("  Rank 0 has launched up to operation 8 -- GPU 0 managed by process 7 on node a\n"
                "  Rank 1 has launched up to operation 7 -- GPU 0 managed by process 8 on node fd00::2\n") ==
        "1 on fd00::2");
  CHECK(awaited("  7 ranks have launched up to operation 8\n"
                "  Rank 0 has launched up to operation 9 -- GPU 0 managed by process 7 on node a\n")
            .empty());
}

TEST_CASE("silent ranks come before those that are behind, also in the text of NCCL 2.24") {
  const std::string behind =
      "#0-0 (1f) MISMATCH\n  Communicator ranks have different collective operation counts\n"
      "  2 ranks have launched up to operation 8\n  Rank 0 has launched up to operation 7 -- GPU 0 managed by process "
      "5 on node a\n";
  const std::string dead =
      "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n  Process 9 on node c managing GPU "
      "5\n";
  CHECK(awaited_in(text_answer(dead + "#0-0 (1f) INCOMPLETE\n  The missing rank: 21\n", behind)) == "21 on c");
  CHECK(awaited_in(text_answer(
            dead + "  Process 4 on node d managing GPUs 0,1\n#0-0 (1f) INCOMPLETE\n  The missing ranks: 2,3,21\n",
            "")) == "? on c, ? on d");
}

TEST_CASE("a rank that is behind because it waits in another communicator is not awaited") {
  CHECK(awaited_in(json_answer({{{2, 9}, {3, 8}}, {{0, 5}, {2, 4}}, {{0, 1}, {1, 1}, {2, 1}, {3, 1}}})) == "3 on gpu3");
  const NcclStatus deadlock = read_nccl_status(json_answer({{{0, 2}, {1, 1}}, {{0, 1}, {1, 2}}}));
  CHECK((deadlock.waits && deadlock.awaited.empty()));
  CHECK_FALSE(read_nccl_status(json_answer({{{0, 2}, {1, 2}}})).waits);
}

TEST_CASE("what is not a whole answer of NCCL's is none") {
  CHECK_FALSE(read_nccl_status(GENERATE("", "HTTP/1.1 400 Bad Request\r\n", "OK\nJob summary\n",
                                        "OK\n{\"communicators\": [", "{\"communicators\": 7}"))
                  .answered);
}

TEST_CASE("the reach checks tell a cut link from a stopped process") {
  JobSample job = quiet_job(4);
  job.nccl = {.answered = true, .waits = true, .awaited = {{.rank = 2, .address = "gpu2", .pid = 77}}};
  const auto cut = [&](std::size_t dead) {
    for (std::size_t nic = 0; nic < 4; ++nic)
      job.reach_checks.push_back({nic, (nic + 1) % 4, nic != dead && (nic + 1) % 4 != dead});
  };
  const auto cause = [&] {
    const Hang hang = rank_nics(job, {}).hang.value_or(Hang{});
    return fmt::format("{} {}", name_of(hang.cause), hang.nodes);
  };
  SECTION("no check") { CHECK(cause() == "unknown gpu2"); }
  SECTION("its own link") {
    cut(2);
    CHECK(cause() == "network gpu2");
  }
  SECTION("another node's link makes a rank fall behind, but not fall silent") {
    cut(0);
    CHECK(cause() == "rank-stuck gpu2");
    job.nccl->awaited[0].state = RankState::behind;
    CHECK(cause() == "network gpu0");
  }
  SECTION("its node gave no answer") {
    job.nccl->awaited[0].address = "gpu9";
    CHECK(cause() == "unknown ");
  }
  CHECK(rank_nics(job, {}).verdict == Verdict::faulty);
  CHECK_THAT(screen_text(rank_nics(job, {}), 10), Mentions("rank 2 (process 77"));
}

}  // namespace
}  // namespace rdma_probe::watch
