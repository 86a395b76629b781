// Each folder beside this file holds what one release stored. Those files are never edited.

#include <ctime>

#include "base/json.hpp"
#include "job/topology_cache.hpp"
#include "patrol/drains.hpp"
#include "report/document/document.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "tcpx/daemon_record.hpp"

using namespace rdma_probe;
using namespace rdma_probe::job;
using namespace rdma_probe::node;
using namespace rdma_probe::report;
using namespace rdma_probe::tcpx;

namespace {

JsonDocument stored_json(const Path& file) { return parse_json(read_text_file(file, 1 << 20), file.string()); }

// Gives the number of values that it has compared. Later releases may add fields.
std::size_t compare_values(const Json& stored, const Json& reopened, const std::string& place) {
  std::size_t count = 0;
  if (stored.IsObject()) {
    for (const auto& item : stored.GetObject())
      count +=
          compare_values(item.value, json_member(reopened, item.name.GetString()), place + "/" + item.name.GetString());
  } else if (stored.IsArray() && reopened.IsArray() && stored.Size() == reopened.Size()) {
    for (rapidjson::SizeType i = 0; i < stored.Size(); ++i)
      count += compare_values(stored[i], reopened[i], fmt::format("{}/{}", place, i));
  } else if (!stored.IsNull() && !(stored.IsArray() && stored.Empty())) {
    CAPTURE(place);
    CHECK((stored == reopened));
    ++count;
  }
  return count;
}

void check_nothing_is_lost(const Json& stored, const std::string& reopened) {
  REQUIRE(compare_values(stored, parse_json(reopened, "what was reopened"), "") > 5);
}

}  // namespace

TEST_CASE("what a release stored opens whole") {
  const Path folder = source_dir() / "tests/unit/released" / GENERATE("1.0.0", "1.1.0", "1.2.0");
  const Scratch machine_of_any_boot;
  const Path& sysroot = machine_of_any_boot.path();

  check_nothing_is_lost(stored_json(folder / "report.json"), render_json(read_report(folder / "report.json")));
  check_nothing_is_lost(stored_json(folder / "topology.json")["node"],
                        json_text(read_job_topology(folder / "topology.json", sysroot).value_or(NodeModel{})));
  const auto record = load_daemon_record({.state_dir = folder, .sysroot = sysroot});
  check_nothing_is_lost(stored_json(folder / "tcpx.json"), json_text(record.value_or(DaemonRecord{})));
}

TEST_CASE("a release's soak and its run of NCCL open whole") {
  const Path file =
      source_dir() / "tests/unit/released" / GENERATE("1.1.0/soak.json", "1.2.0/soak.json", "1.2.0/nccl.json");
  check_nothing_is_lost(stored_json(file), render_json(read_report(file)));
}

TEST_CASE("the patrol remembers a release's drains") {
  JsonDocument stored = stored_json(source_dir() / "tests/unit/released" / GENERATE("1.1.0", "1.2.0") / "patrol.json");
  // A drain is forgotten after a week, so the times are moved to the present.
  for (Json& at_s : stored["drained_at_s"]["n4"].GetArray()) at_s.SetInt64(std::time(nullptr));
  if (stored.HasMember("requested_at_s")) stored["requested_at_s"]["4242"][0].SetInt64(std::time(nullptr));
  const Scratch state;
  state.write("patrol.json", json_text([&](JsonWriter& json) { write_json(json, stored); }));
  const patrol::DrainRecord record(state.path());
  CHECK(record.drains_this_week("n4") == 1);
  record.save();
  CHECK(compare_values(stored, stored_json(state.path() / "patrol.json"), "") >= 2);
}
