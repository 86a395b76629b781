#include "base/text.hpp"

#include <random>
#include <set>

#include "base/hostlist.hpp"
#include "base/units.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using Names = std::vector<std::string>;

TEST_CASE("sizes and durations take their usual spellings") {
  CHECK(parse_size_bytes("64K") == 65536);
  CHECK(parse_size_bytes("1.5 MiB") == 1572864);
  CHECK(parse_duration("200ms") == 200ms);
  CHECK(parse_duration("30") == 30s);
  for (const char* bad : {"", "K", "-1", "1.5", "4Q", "1e99"})
    CHECK_THROWS_WITH(parse_size_bytes(bad), Mentions("size"));
  CHECK_THROWS_WITH(parse_duration("soon"), Mentions("'soon'"));
  CHECK(format_size(65536) == "64 KiB");
}

TEST_CASE("host lists keep their order and padding") {
  CHECK(expand_hostlist("b,n[09-10,3],r[1-2]x[1-2]") == Names{"b", "n09", "n10", "n3", "r1x1", "r1x2", "r2x1", "r2x2"});
  CHECK(fold_hostlist({"n10", "n9", "login", "n12", "n9"}) == "login,n[9-10,12]");
  for (const char* bad : {"n[1-", "n]", "n[]", "n[3-1]", "n[0-4294967295]", "n[1-999]x[1-999]"}) {
    CHECK_THROWS_WITH(expand_hostlist(bad), Mentions("host list"));
  }
}

TEST_CASE("folding and expanding a host list gives the same hosts") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::set<std::string> hosts;
    for (int i = 0; i < 30; ++i) {
      hosts.insert(Names{"n", "n0", "gpu-", "a1b"}[random() % 4] + (random() % 9 ? std::to_string(random() % 14) : ""));
    }
    const Names expanded = expand_hostlist(fold_hostlist({hosts.begin(), hosts.end()}));
    REQUIRE(expanded.size() == hosts.size());
    REQUIRE(std::set(expanded.begin(), expanded.end()) == hosts);
  }
}

TEST_CASE("text stays text") {
  CHECK(printable("a\x1b[2J\n\xc3\xa9\xff\xc2\x9b") == "a\\x1b[2J\\x0a\xc3\xa9\\xff\\xc2\\x9b");
  const Names words{"plain", "", "it's $HOME", "a\\b \"c\""};
  std::string line;
  for (const std::string& word : words) line += shell_quote(word) + " ";
  CHECK(split_shell_words(line) == words);
  CHECK_THROWS_WITH(split_shell_words("-d 'mlx"), Mentions("not closed"));
  CHECK(natural_less("rdmap79s0", "rdmap113s0"));
}
