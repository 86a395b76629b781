#include "coordinator/closing_lines.hpp"

#include "options/spelling.hpp"
#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::coordinator;
using namespace rdma_probe::options;

TEST_CASE("the suggested srun keeps its size where other nodes can be had, and shrinks where they cannot") {
  const auto suggestion = [](SrunCall call) {
    call.other_options = "--rdma-probe";
    call.command = "train";
    call.task_count = 24;
    return way_around({"n1", "n2", "n3"}, {"n2"}, call);
  };
  CHECK_THAT(suggestion({.excluded_nodes = "n9"}),
             Mentions("\nsrun --nodes=3 --ntasks=24 --exclude='n[2,9]' --rdma-probe train\n"));
  CHECK_THAT(suggestion({.named_nodes = "n[1-3]"}), Mentions("srun --nodes=2 --ntasks=16 --nodelist='n[1,3]' "));
  CHECK_THAT(suggestion({.inside_job = true, .job_nodes = "n[1-3]"}), Mentions("--nodes=2 --ntasks=16 --exclude=n2 "));
  CHECK_THAT(suggestion({.inside_job = true, .job_nodes = "n[1-4]"}), Mentions("--nodes=3 --ntasks=24 --exclude=n2 "));
  CHECK_THAT(way_around({"n1"}, {"n1"}, {.inside_job = true}), Mentions("submit the job again with --exclude=n1"));
  CHECK(way_around({"n1"}, {}, {}).empty());
}

TEST_CASE("options are spelt as the user must type them") {
  const auto [written, under_run, under_srun] = GENERATE(table<const char*, const char*, const char*>({
      {"name it with dev if it is not", "name it with --dev if it is not", "name it with --rdma-dev if it is not"},
      {"alike, set\n   min-gbps.", "alike, set\n   --min-gbps.", "alike, set\n   --rdma-args=--min-gbps."},
      {"try (--qps=4)", "try (--qps=4)", "try (--rdma-qps=4)"},
      {"--rdma-memory=cuda picks it", "--memory=cuda picks it", "--rdma-memory=cuda picks it"},
      {"drop rdma-cm", "drop --rdma-cm", "drop --rdma-args=--rdma-cm"},
      {"size: 'port-range' is no size", "--size: 'port-range' is no size", "--rdma-size: 'port-range' is no size"},
  }));
  CHECK(spell_options(written, Spelling::run) == under_run);
  CHECK(spell_options(written, Spelling::srun) == under_srun);
  CHECK(spell_options(under_srun, Spelling::srun) == under_srun);
}

TEST_CASE("everyday words, srun's options, paths and quoted commands keep their spelling") {
  const std::string text =
      " the NIC's test with memory of that size: add --exclusive; see /tmp/port-range and\n"
      "`rdma-probe report r.json --output r.html`, or an unclosed ' ((\n";
  CHECK(spell_options(text, Spelling::srun) == text);
}
