#include "watch/running_job.hpp"
#include "support/catch.hpp"

namespace rdma_probe::watch {
namespace {

TEST_CASE("a task of an array is watched by its own number") {
  const std::vector listing{slurm::columns_of("7_2|7|100|ann|PENDING||Resources", 7),
                            slurm::columns_of("7_1|9|100|ann|RUNNING|n[1-2]|None", 7)};
  const RunningJob job = running_job_in(listing, "7_1", 100);
  CHECK(job.number == "9");
  CHECK(job.nodes == std::vector<std::string>{"n1", "n2"});
  CHECK_THROWS_WITH(running_job_in(listing, "7", 100), Mentions("such as --job 7_1"));
  CHECK_THROWS_WITH(running_job_in(listing, "7_2", 100), Mentions("pending (Resources)"));
  CHECK_THROWS_WITH(running_job_in(listing, "7_1", 101), Mentions("belongs to ann"));
  CHECK(running_job_in(listing, "7_1", 0).owner == 100);
}

}  // namespace
}  // namespace rdma_probe::watch
