#include "options/settings.hpp"

#include <set>
#include "options/option_table.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::bench;
using namespace rdma_probe::options;
using namespace rdma_probe::transport;

namespace {

RunSettings settings_of(const std::string& arguments, Options options = {}) {
  options.read_argument_string(arguments);
  return make_settings(options, "");
}

ConfigEntry probe_entry(const std::string& key, const std::string& value) {
  return {.section = "probe", .key = key, .value = value, .place = "site.toml:3: probe." + key};
}

}  // namespace

TEST_CASE("sizes are lists, ranges or all") {
  CHECK(settings_of("--size 4K,2..16,3000").plan.sizes_bytes == std::vector<std::uint64_t>{2, 4, 8, 16, 3000, 4096});
  CHECK(settings_of("-a").plan.sizes_bytes.size() == 23);
  for (const char* bad : {"0", "2G", "8..2", "1..", "''"})
    CHECK_THROWS_AS(settings_of(std::string("-s ") + bad), UsageError);
}

TEST_CASE("perftest's spellings mean what they mean there") {
  const RunSettings settings = settings_of(
      "-s 64 -q4 -t 32 -l 8 -I 0 -m 2048 -x 3 -b -D 30 -R -S 5 -d mlx5_1 -i 2 -F -c RC --report_gbits --tclass=106 "
      "--perform_warm_up --use_cuda=1 --use_cuda_dmabuf -A CMP_AND_SWAP");
  const BenchSettings& bench = settings.agent.bench;
  CHECK(settings.plan.qps == 4U);
  CHECK(settings.plan.gid_index == 3);
  CHECK(settings.plan.port == 2);
  CHECK(settings.plan.transport == Transport::rc);
  CHECK(settings.agent.server_memory.ordinal == 1);
  CHECK(bench.duration_s == 30);
  CHECK(bench.post_list == 8U);
  CHECK(bench.link.traffic_class == 106);
  CHECK(bench.link.service_level == 5);
  CHECK(bench.link.atomic == AtomicOperation::compare_swap);
  CHECK((bench.bidirectional && bench.link.rdma_cm));
  CHECK_THROWS_WITH(settings_of("-c UD"), Mentions("'UD'") && Mentions("rc, srd, tcp"));
  CHECK_THROWS_WITH(settings_of("--mr_per_qp"), Mentions("'--mr_per_qp'"));
}

TEST_CASE("every option of the table is checked") {
  for (const OptionInfo& option : option_table) {
    const std::set<std::string_view> take_any_text{"dev",        "netdev",       "output",
                                                   "fabric-map", "nccl-library", "nccl-wrapper"};
    if (take_any_text.contains(option.name)) continue;
    CAPTURE(option.name);
    const auto problems = probe_config_problems({probe_entry(std::string(option.name), "nonsense")});
    REQUIRE(problems.size() == 1);
    CHECK_THAT(problems[0], Mentions("site.toml:3") && Mentions("nonsense"));
  }
  CHECK_THAT(probe_config_problems({probe_entry("dration", "1")}).at(0), Mentions("duration"));
}

TEST_CASE("a malformed device is refused with the other options") {
  CHECK_THROWS_WITH(settings_of("--dev mlx5_0,^mlx5_1:x"), Mentions("'^mlx5_1:x' is not a device"));
  CHECK(settings_of("--dev mlx5_0:2,^mlx5_1").plan.devices == std::vector<std::string>{"mlx5_0:2", "^mlx5_1"});
}

TEST_CASE("of duration and iters the nearer source wins") {
  Options site;
  site.read_config_entry(probe_entry("duration", "5s"));
  CHECK_FALSE(settings_of("-n 10", site).agent.bench.duration_s);
  CHECK_THROWS_WITH(settings_of("-n 10 -D 1"), Mentions("one of them"));
}

TEST_CASE("the traffic class follows NCCL's unless it is given") {
  setenv("NCCL_IB_TC", "160", 1);
  CHECK(settings_of("").agent.bench.link.traffic_class == 160);
  CHECK(settings_of("--tclass 0").agent.bench.link.traffic_class == 0);
  unsetenv("NCCL_IB_TC");
}
