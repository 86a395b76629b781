#include "base/process.hpp"

#include <fcntl.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;

TEST_CASE("without closefrom a child still inherits no stray descriptor") {
  const Descriptor stray(fcntl(STDERR_FILENO, F_DUPFD, 50));
  REQUIRE(stray);
  const std::string path = fmt::format("/proc/self/fd/{}", stray.get());
  CHECK(run_process({.argv = {"test", "-e", path}}, "", Deadline(30s)).status == 1);
  CHECK(run_process({.argv = {"cat"}}, "passed on", Deadline(30s)).out == "passed on");
}
