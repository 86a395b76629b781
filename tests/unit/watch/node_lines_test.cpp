#include "watch/node_lines.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"
#include "watch/running_job.hpp"

namespace rdma_probe::watch {
namespace {

std::vector<std::string> lines_of_a_large_node(const char* node) {
  return split(sample_lines(node, std::vector(32, NicSample{.device = "rdmap113s0", .send_gbps = 97.5})), "\n");
}

TEST_CASE("answers arrive whole, however srun mixes and cuts the nodes' lines") {
  const std::vector<std::string> one = lines_of_a_large_node("a");
  const std::vector<std::string> other = lines_of_a_large_node("b");
  REQUIRE(one.size() > 2);
  std::string output = "from a task prolog\n" + ready_line("a", 10ms) + "no line end: " + ready_line("b", 20s);
  for (std::size_t i = 0; i < one.size(); ++i) {
    CHECK(one[i].size() < 1000);
    output += one[i] + "\n" + other[i] + "\n";
  }
  Answers answers({"a", "b", "c"});
  for (std::size_t at = 0; at < output.size(); at += 77) answers.take(output.substr(at, 77));
  CHECK(answers.shortest_interval() == 20s);
  CHECK(answers.nodes_at(NodeStage::silent) == std::vector<std::string>{"c"});
  JobSample sample;
  answers.finish(sample);
  REQUIRE(sample.nodes.size() == 2);
  CHECK(sample.nodes[1].nics.at(31).send_gbps == 97.5);
}

TEST_CASE("a lost line or another version gives no figures") {
  std::vector<std::string> lines = lines_of_a_large_node("a");
  lines.erase(lines.begin() + 1);
  Answers answers({"a", "b"});
  answers.take(join(lines, "\n") + "\nrdma-probe-watch b ready 0.1.0/1 0\n" + sample_lines("b", {}));
  JobSample sample;
  answers.finish(sample);
  CHECK(sample.nodes.empty());
  CHECK_THAT(sample.absent_nodes.at(0).reason, Mentions("damaged"));
  CHECK_THAT(sample.absent_nodes.at(1).reason, Mentions("0.1.0/1"));
}

TEST_CASE("a task of an array is watched by its own number") {
  const std::vector listing{slurm::columns_of("7_2|7|100|ann|PENDING||Resources", 7),
                            slurm::columns_of("7_1|9|100|ann|RUNNING|n[1-2]|None", 7)};
  const RunningJob job = running_job_in(listing, "7_1", 100);
  CHECK(job.number == "9");
  CHECK(job.nodes == std::vector<std::string>{"n1", "n2"});
  CHECK_THROWS_WITH(running_job_in(listing, "7", 100), Mentions("such as --job 7_1"));
  CHECK_THROWS_WITH(running_job_in(listing, "7_2", 100), Mentions("pending (Resources)"));
  CHECK_THROWS_WITH(running_job_in(listing, "7_1", 0), Mentions("sudo -u ann"));
}

}  // namespace
}  // namespace rdma_probe::watch
