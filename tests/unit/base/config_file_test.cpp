#include "base/config_file.hpp"

#include "base/error.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe {
namespace {

std::string repeated_text(const std::string& piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

TEST_CASE("a configuration that is nested too deeply in any way is refused, and its state folder kept") {
  const Scratch folder;
  const std::string key = repeated_text("a.", 20000) + "a";
  for (const std::string& deep :
       {key + " = 1", "[" + key + "]", "[[" + key + "]]", "x = {" + key + " = 1}",
        repeated_text("'a' . \"#\\\"\".", 20000) + "a = 1", "x = " + repeated_text("[\n", 20000),
        "x = " + repeated_text("{a.a=", 20000), "x = [\"\"\"a\"\"\"\", '''\\''', {" + key + " = 1}]",
        "# '''\n" + key + " = 1", "[" + repeated_text("a", 500000) + "]\n"}) {
    CAPTURE(deep.substr(0, 30));
    const Path file = folder.write("deep.toml", "state_dir = \"/kept\"\n" + deep);
    CHECK_THROWS_AS(read_config(file), UsageError);
    const SalvagedConfig salvaged = read_or_salvage_config(file);
    CHECK_THAT(salvaged.problem.value_or(""), Mentions("deep.toml:") && Mentions("the limit of"));
    CHECK(salvaged.entries.at(0).value == "/kept");
  }
}

TEST_CASE("dots and brackets in values and comments are not nesting") {
  const Scratch folder;
  const std::string noise = repeated_text(".[{", 100);
  const std::string text =
      fmt::format("# {0}\na = \"\\\"{0}\"\nb = '{0}'\nc = \"\"\"\n\"{0}\"\"\"\nd = [{1}]\n{2}e = 1", noise,
                  repeated_text("1.5,", 100), repeated_text("e.", 31));
  CHECK(read_config(folder.write("plain.toml", text)).size() == 5);
}

}  // namespace
}  // namespace rdma_probe
