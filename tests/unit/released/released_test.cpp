// Each folder beside this file holds what one release stored. Those files are never edited.

#include <ctime>

#include "base/json.hpp"
#include "job/topology_cache.hpp"
#include "patrol/drains.hpp"
#include "report/json_file.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "tcpx/daemon_record.hpp"

using namespace rdma_probe;
using namespace rdma_probe::job;
using namespace rdma_probe::node;
using namespace rdma_probe::report;
using namespace rdma_probe::tcpx;

namespace {

Json stored_json(const Path& file) { return read_json_file(file, 1 << 20); }

// Later releases may add fields.
void check_nothing_is_lost(const Json& stored, const Json& reopened) {
  const Json before = stored.flatten();
  const Json after = reopened.flatten();
  REQUIRE(before.size() > 5);
  for (const auto& field : before.items()) {
    CAPTURE(field.key());
    if (!field.value().is_null()) CHECK(after.value(field.key(), Json()) == field.value());
  }
}

}  // namespace

TEST_CASE("what a release stored opens whole") {
  const Path folder = source_dir() / "tests/unit/released" / GENERATE("1.0.0", "1.1.0");
  const Scratch machine_of_any_boot;
  const Path& sysroot = machine_of_any_boot.path();

  check_nothing_is_lost(stored_json(folder / "report.json"),
                        parse_json(render_json(read_report(folder / "report.json")), "the report"));
  check_nothing_is_lost(stored_json(folder / "topology.json").at("node"),
                        to_json_value(read_job_topology(folder / "topology.json", sysroot).value_or(NodeModel{})));
  const auto record = load_daemon_record({.state_dir = folder, .sysroot = sysroot});
  check_nothing_is_lost(stored_json(folder / "tcpx.json"), to_json_value(record.value_or(DaemonRecord{})));
}

TEST_CASE("a release's soak opens whole") {
  const Path file = source_dir() / "tests/unit/released" / GENERATE("1.1.0") / "soak.json";
  check_nothing_is_lost(stored_json(file), parse_json(render_json(read_report(file)), "the report"));
}

TEST_CASE("the patrol remembers a release's drains") {
  Json stored = stored_json(source_dir() / "tests/unit/released" / GENERATE("1.1.0") / "patrol.json");
  // A drain is forgotten after a week, so the times are moved to the present.
  for (Json& at_s : stored.at("drained_at_s").at("n4")) at_s = std::time(nullptr);
  const Scratch state;
  state.write("patrol.json", dump_json(stored));
  CHECK(patrol::DrainRecord(state.path()).drains_this_week("n4") == 1);
}
