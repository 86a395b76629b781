#include "options/perftest.hpp"

#include "options/options.hpp"
#include "support/catch.hpp"

namespace rdma_probe::options {
namespace {

std::string value_given(const std::string& arguments, const char* name) {
  Options options;
  options.read_argument_string(arguments);
  const OptionValue* value = options.find(name);
  return value == nullptr ? "(none)" : value->text;
}

TEST_CASE("perftest's long options may be cut short") {
  CHECK(value_given("--report_gbit --dur 5", "duration") == "5");
  CHECK(value_given("-Fq4 --inline_s=64", "inline") == "64");
  CHECK(value_given("--bidi", "bidirectional") == "true");
  CHECK(value_given("--use_cuda=1 --use_cuda_dma", "memory") == "cuda:1");
  CHECK(value_given("--use_rocm=2 --use_rocm_dmabuf", "memory") == "rocm:2");
  CHECK_THROWS_WITH(value_given("--report", ""), Mentions("--report_gbits") && Mentions("--report-both"));
  CHECK_THROWS_WITH(value_given("--verify=maybe", ""), Mentions("--verify") && Mentions("true or false"));
  CHECK_THROWS_WITH(value_given("--vers", ""), Mentions("unknown option '--vers'"));
}

TEST_CASE("a value is not taken for an abbreviation") {
  CHECK(value_given("--dev --out_json", "dev") == "--out_json");
  CHECK(value_given("-Fd --dur", "dev") == "--dur");
  CHECK(value_given("-dhfi1_0", "dev") == "hfi1_0");
}

TEST_CASE("perftest's other options are followed, or their counterpart is named") {
  CHECK(value_given("-R -T 106", "tclass") == "106");
  CHECK(value_given("--tos=41", "tclass") == "41");
  CHECK(value_given("--data_validation", "verify") == "true");
  CHECK(value_given("--output=bandwidth.csv", "output") == "bandwidth.csv");
  CHECK_THROWS_WITH(value_given("--output=bandwidth", ""), Mentions("one figure") && Mentions("FILE.csv"));
  CHECK_THROWS_WITH(value_given("--outp latency", ""), Mentions("one figure"));
  CHECK_THROWS_WITH(value_given("--out_json", ""), Mentions("--output FILE.json"));
  CHECK_THROWS_WITH(value_given("--out_json_f=a.json", ""), Mentions("'--out_json_file'"));
  CHECK_THROWS_WITH(value_given("-Fu14", ""), Mentions("'-u'") && Mentions("--timeout"));
  CHECK_THROWS_WITH(value_given("-w 90", ""), Mentions("--min-gbps"));
  CHECK_THROWS_WITH(value_given("--odp", ""), Mentions("no counterpart"));
}

TEST_CASE("the refusal of a pasted line names the word, and what to give instead") {
  CHECK_THROWS_WITH(value_given("-F --use_cuda", ""), Mentions("'--use_cuda' needs a value"));
  CHECK_THROWS_WITH(value_given("-Fp", ""), Mentions("'-Fp' needs a value"));
  CHECK_THROWS_WITH(value_given("--use_cuda --report_gbits", ""), Mentions("--use_cuda=0"));
  CHECK_THROWS_WITH(value_given("--use_rocm 192.0.2.1", ""), Mentions("--use_rocm=0"));
  CHECK_THROWS_WITH(value_given("-q 1 -a gpu02", ""), Mentions("'gpu02'") && Mentions("-w SERVER,CLIENT"));
  CHECK_THROWS_WITH(value_given("./ib_read_bw -a", ""), Mentions("--test=read_bw"));
  CHECK_THROWS_WITH(refuse_unless_mode("192.0.2.1"), Mentions("choose from pair") && Mentions("-w SERVER,CLIENT"));
  CHECK_NOTHROW(refuse_unless_mode("Scan"));
}

}  // namespace
}  // namespace rdma_probe::options
