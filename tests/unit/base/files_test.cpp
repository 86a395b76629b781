#include <cstdlib>

#include "base/config_file.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace rdma_probe;

namespace {
struct Shelf {
  std::string name;
  std::optional<int> depth;
  std::vector<double> loads;
  RDMA_PROBE_FIELDS(name, depth, loads)
};
}  // namespace

TEST_CASE("a file saved on Windows reads like a clean one") {
  const Scratch scratch;
  CHECK(read_text_file(scratch.write("a", "\xEF\xBB\xBFx\r\ny\r\n"), 99) == "x\ny\n");
  CHECK(read_text_file(scratch.write("b", std::string("\xFF\xFEx\0\r\0\n\0", 8)), 99) == "x\n");
  CHECK_THROWS_WITH(read_text_file(scratch.path() / "a", 4), Mentions("limit of 4 B"));
  CHECK_THROWS_WITH(read_text_file(scratch.path(), 99), Mentions("folder"));
}

TEST_CASE("a large file is written whole, in pieces") {
  const Scratch scratch;
  const std::string content = std::string(std::size_t{20} << 20, 'x') + "end";
  int pieces = 0;
  write_file_atomically(scratch.path() / "a", content, {.durable = false, .after_piece = [&] { ++pieces; }});
  CHECK(pieces > 1);
  const bool same = read_text_file(scratch.path() / "a", content.size()) == content;
  CHECK(same);
}

TEST_CASE("configuration entries carry their place") {
  const Scratch scratch;
  const auto entries = read_config(scratch.write("c.toml", "[Probe]\nOn-Fail = 'warn'\ndev = ['a', 'b']\n"));
  REQUIRE(entries.size() == 2);
  CHECK(entries[0].section == "probe");
  CHECK(entries[0].name() == "on_fail");
  CHECK(entries[1].value == "a,b");
  CHECK_THAT(entries[1].place, Mentions("c.toml:3: probe.dev"));
  CHECK_THROWS_WITH(read_config(scratch.write("d.toml", "\na = = 1\n")), Mentions("d.toml:2"));
  CHECK(read_config(scratch.path() / "absent.toml").empty());
}

TEST_CASE("records become JSON and back, and a wrong value is located") {
  CHECK(json_text(Shelf{"a", {}, {1.5}}, json_on_one_line) == "{\"name\":\"a\",\"loads\":[1.5]}\n");
  CHECK(from_json_text<Shelf>(R"({"depth":3,"new":1})", "f").depth == 3);
  CHECK_THROWS_WITH(from_json_text<Shelf>(R"({"loads":[1,"x"]})", "f"), Mentions("f: /loads/1"));
  CHECK_THROWS_WITH(parse_json("{\n\"a\":", "f"), Mentions("line 2"));
  CHECK_THROWS_WITH(parse_json(std::string(1000, '['), "f"), Mentions("nested"));
}

TEST_CASE("a child process gives its output, or is stopped at the deadline") {
  const auto output = run_process({.argv = {"sh", "-c", "cat; echo e >&2; exit 4"}}, "in", Deadline(30s));
  CHECK(output.status == 4);
  CHECK(output.out == "in");
  CHECK(output.err == "e\n");
  CHECK_THROWS_WITH(run_process({.argv = {"sleep", "60"}}, "", Deadline(10ms)), Mentions("deadline"));
}

TEST_CASE("a program that does not exist cannot be started") {
  if (std::getenv("QEMU_USER") != nullptr) {
    WARN(
        "skipped: under qemu-user a child shares no memory with its parent, so posix_spawn cannot report a failed "
        "exec");
    return;
  }
  CHECK_THROWS_WITH(Process({.argv = {"/no/such/program"}}), Mentions("cannot start"));
}
