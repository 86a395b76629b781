#include <sys/wait.h>
#include <unistd.h>

#include "job/task_environment.hpp"
#include "job/topology_cache.hpp"
#include "job/watchdog.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::job {
namespace {

TEST_CASE("a job's topology is used only when it is whole and of this boot") {
  const Scratch root;
  root.write("proc/sys/kernel/random/boot_id", "b1\n");
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  const std::string whole = R"({"schema": "rdma-probe-topology/1", "boot_id": "b1", "later_field": 1,
      "node": {"cpus": {"cores": [{}]}, "nics": [{"name": "mlx5_0", "state": "active"}]}})";
  const auto load = [&](const std::string& text) { return load_job_topology(root.write("t.json", text), root.path()); };
  CHECK(load(whole).value().nics.at(0).state == "down");
  CHECK_FALSE(load_job_topology(root.path() / "absent.json", root.path()));
  for (const std::string& text : {whole.substr(0, 90), std::string("[]"), std::string(R"({"schema": "other/1"})")}) {
    CHECK_FALSE(load(text));
  }
  root.write("proc/sys/kernel/random/boot_id", "b2\n");
  CHECK_FALSE(load(whole));
}

TEST_CASE("a value cannot add a line to the tasks' variables") {
  CHECK(task_environment_text({{"A", "1\nall default B=2"}, {"C D", "1"}, {"E", "x = y", VariableScope::nccl}}) ==
        "# rdma-probe-env/1\nnccl default E=x = y\n");
}

TEST_CASE("the watchdog ends a process that is stuck, with the latest status") {
  const pid_t child = fork();
  if (child == 0) {
    Watchdog watchdog(1h, 0);
    watchdog.rearm(1ms, 7);
    std::this_thread::sleep_for(30s);
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == 7);
}

}  // namespace
}  // namespace rdma_probe::job
