#include <map>
#include <random>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "nodeconf/check.hpp"
#include "nodeconf/configured_node.hpp"
#include "nodeconf/features.hpp"
#include "nodeconf/fold.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::nodeconf {
namespace {

using namespace node;

// 4 sockets of 2 cores of 2 threads, 1000 MiB and two GPUs.
NodeModel small_node() {
  NodeModel model{.memory_bytes = std::uint64_t{1000} << 20};
  for (int core = 0; core < 8; ++core) model.cpus.cores.push_back({.threads = 2, .package = core / 2});
  model.gpus = {{.model = "Tesla T4", .device_file = "/dev/nvidia0", .cores = {0}},
                {.model = "Tesla T4", .device_file = "/dev/nvidia1", .cores = {3, 4}}};
  return model;
}

std::string faults_of(const std::string& slurm_conf, const std::string& gres_conf = "", const char* version = "22.05") {
  const NodeModel model = small_node();
  const CheckedNode node{model, "n2", {parse_slurm_version(version)}, 50};
  return join(check_slurm_conf(node, parse_slurm_config(slurm_conf, "s"), parse_slurm_config(gres_conf, "g")).faults,
              "\n");
}

TEST_CASE("the reader follows Slurm's syntax") {
  const SlurmConfig config = parse_slurm_config(
      "# Prolog=/old\n"
      "prolog = /a\\#b # a comment\n"
      "NodeName=n1 Port=1 \\\n"
      "  Reason=\"two words\" \\ # more follows\n"
      "  Weight=3\n"
      "PROLOG=/c SrunPortRange=60001-60100\n"
      "Include other.conf",
      "s");
  CHECK(config.values("Prolog") == std::vector<std::string>{"/a#b", "/c"});
  CHECK(config.value("srunportrange") == "60001-60100");
  CHECK_FALSE(config.value("Port"));
  CHECK(config.lines[1].text() == "NodeName=n1 Port=1 Reason=\"two words\" Weight=3");
  CHECK(config.lines[2].place == "s:6");
  CHECK(config.value("Include") == "other.conf");
  CHECK_THROWS_WITH(parse_slurm_config("\nCPUs 4", "s"), Mentions("s:2"));
  CHECK_THROWS_WITH(parse_slurm_config("CPUs=4\u00a0Weight=1", "s"), Mentions("no-break space"));
  CHECK_THROWS_WITH(parse_slurm_config("Reason=\"open", "s"), Mentions("closing quote"));
}

TEST_CASE("any text is read or refused") {
  std::mt19937 random(1);
  const std::vector<std::string> pieces{"A",  "=", "=",  "b", " ",        "\n",
                                        "\\", "#", "\"", "+", "Include ", std::string(1, '\0')};
  int lines_read = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text;
    for (unsigned count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    try {
      for (const SlurmLine& line : parse_slurm_config(text, "s").lines)
        lines_read += line.settings.at(0).key.empty() ? 0 : 1;
    } catch (const UsageError& error) {
      if (!std::string_view(error.what()).starts_with("s:")) FAIL(error.what());
    }
  }
  CHECK(lines_read > 100);
}

TEST_CASE("a missing or circular include is named") {
  const Scratch folder;
  CHECK_THROWS_WITH(read_slurm_config(folder.write("a.conf", "\nInclude b.conf")),
                    Mentions("a.conf:2") && Mentions("b.conf"));
  CHECK_THROWS_WITH(read_slurm_config(folder.write("b.conf", "Include a.conf")), Mentions("includes itself"));
}

TEST_CASE("a nested include is beside slurm.conf from 23.02") {
  const Scratch folder;
  const Path top = folder.write("slurm.conf", "Include parts/all.conf");
  folder.write("parts/all.conf", "Include nodes.conf");
  folder.write("parts/nodes.conf", "Found=inner");
  CHECK(read_slurm_config(top, {22, 5}).value("Found") == "inner");
  CHECK_THROWS_WITH(read_slurm_config(top, {23, 2}), Mentions("23.02 looks for it beside slurm.conf"));
  folder.write("nodes.conf", "Found=top");
  CHECK(read_slurm_config(top, {23, 2}).value("Found") == "top");
}

TEST_CASE("a mistake in any node's line stops them all") {
  const std::string own = "NodeName=n2\n";
  CHECK_THAT(faults_of(own + "NodeName=n3 Memory=4"), Mentions("s:2: a node has no key Memory"));
  CHECK_THAT(faults_of(own + "NodeName=n[1-2]"), Mentions("n2 is also listed at s:1"));
  CHECK_THAT(faults_of(own + "RealMemory=4"), Mentions("backslash"));
  CHECK_THAT(faults_of(own + "NodeName=n3 Topology=a", "", "24.11"), Mentions("came with Slurm 25.05"));
  CHECK(faults_of(own + "NodeName=n3 Topology=a", "", "25.05").empty());
  CHECK(faults_of(own + "NodeName=n3 OfALaterRelease=1", "", "30.05").empty());
}

TEST_CASE("the check states its limits") {
  CHECK_THROWS_WITH(faults_of("NodeName=n[1-200000]\nNodeName=m[1-200000]"), Mentions("limit of 262144"));
  CHECK_THROWS_WITH(faults_of("GresTypes=gpu\nNodeName=n2", "Name=gpu File=/dev/a[0-4096]"), Mentions("limit of 4096"));
}

TEST_CASE("CPU models become short features") {
  CHECK(cpu_feature("INTEL(R) XEON(R) PLATINUM 8581C CPU @ 2.10GHz") == "Xeon-Platinum-8581C");
  CHECK(cpu_feature("Intel(R) Xeon(R) CPU E5-2670 0 @ 2.60GHz") == "Xeon-E5-2670");
  CHECK(cpu_feature("Intel(R) Xeon Phi(TM) CPU 7250 @ 1.40GHz") == "Xeon-Phi-7250");
  CHECK(cpu_feature("AMD Ryzen 7 PRO 5850U with Radeon Graphics") == "Ryzen-7-PRO-5850U");
  CHECK(cpu_feature("odd & [name] #1") == "odd-name-1");
}

TEST_CASE("a GPU between sockets gets Cores only where the version allows several") {
  const auto second_gpu = [](std::optional<SlurmVersion> version) {
    const std::string text = gres_conf_lines(small_node(), {.name = "n", .rules = {version}}).text;
    return parse_slurm_config(text, "g").lines.at(1).find("Cores");
  };
  CHECK(second_gpu(SlurmVersion{25, 5}) == "2-5");
  CHECK_FALSE(second_gpu(SlurmVersion{25, 11}));
  CHECK_FALSE(second_gpu(std::nullopt));
}

TEST_CASE("boards divide the sockets") {
  NodeModel model = small_node();
  model.cpus.boards = 2;
  CHECK_THAT(dynamic_node_lines(model, {}).text, Mentions("CPUs=16 Boards=2 SocketsPerBoard=2 "));
  model.cpus.boards = 3;
  CHECK_THAT(dynamic_node_lines(model, {}).text, Mentions("CPUs=16 Boards=1 SocketsPerBoard=4 "));
}

TEST_CASE("the check knows what is too little") {
  CHECK(faults_of("NodeName=n[1-3] CPUs=16 RealMemory=1000 TmpDisk=50").empty());
  CHECK(faults_of("NodeName=x NodeHostname=n2.example.org Sockets=1").empty());
  CHECK_THAT(faults_of("NodeName=n1"), Mentions("no NodeName line has n2"));
  CHECK_THAT(faults_of("NodeName=n2 Procs=17"), Mentions("CPUs=17"));
  CHECK_THAT(faults_of("NodeName=n2 TmpDisk=51"), Mentions("TmpDisk"));
  CHECK_THAT(faults_of("nodename=default realmemory=1001\nNodeName=n2"), Mentions("s:2: RealMemory=1001"));
  CHECK(faults_of("NodeName=n2\nNodeName=DEFAULT RealMemory=1001").empty());
  CHECK(faults_of("NodeName=n2 RealMemory=1100 State=CLOUD").empty());
  CHECK(faults_of("SlurmctldParameters=node_reg_mem_percent=50\nNodeName=n2 RealMemory=2000").empty());
  CHECK(faults_of("SlurmdParameters=config_overrides\nNodeName=n2 CPUs=99").empty());
  CHECK_THROWS_WITH(faults_of("NodeName=n2 RealMemory=1G"), Mentions("s:1: RealMemory=1G"));
}

TEST_CASE("the check knows the rules for GPUs") {
  const std::string node = "GresTypes=gpu\nNodeName=n2 Sockets=4 CoresPerSocket=2 ThreadsPerCore=2 Gres=gpu:T4:2";
  const std::string both = "Name=gpu Type=t4 File=/dev/nvidia[0-1] ";
  CHECK(faults_of(node, both + "Cores=0").empty());
  CHECK(faults_of(node, "AutoDetect=nvml").empty());
  CHECK_THAT(faults_of(node + ",gpu:a100:0,gpu:1", both), Mentions("asks for 3"));
  CHECK_THAT(faults_of(node, "AutoDetect=nvml\nNodeName=n2 AutoDetect=off"), Mentions("has files for 0"));
  CHECK_THAT(faults_of(node, "NodeName=n1 " + both), Mentions("has files for 0"));
  CHECK_THAT(faults_of(node, "Name=gpu Type=t4 File=/dev/nvidia[1-2]"), Mentions("/dev/nvidia2"));
  CHECK_THAT(faults_of(node, both + "Flags=amd_gpu_env\nName=gpu Type=x Flags=nvidia_gpu_env"),
             Mentions("g:2: the _env"));
  CHECK_THAT(faults_of(node, both + "Count=1"), Mentions("Count=1"));
  CHECK_THAT(faults_of(node, both, "23.11"), Mentions("Type=t4 has other letter case"));
  CHECK_THAT(faults_of(node, "AutoDetect=nvml\nName=gpu\nName=gpu"), Mentions("g:3: gpu has several lines"));
  CHECK(faults_of(node, both + "\n" + both).empty());
  CHECK_THAT(faults_of(node, "Name=gpu Type=T4 File=/dev/nvidia0,/dev/nvidia0"), Mentions("listed twice"));
  CHECK_THAT(faults_of(node, both + "Links=-1,0,0"), Mentions("Links has 3 entries"));
  CHECK_THAT(faults_of(node, both + "CPUs=0-1,8-9", "24.11"), Mentions("CPUs=0-1,8-9 goes past"));
  CHECK_THAT(faults_of(node, "AutoDetect=nvml", "24.11"), Mentions("the autodetected Cores=3-4"));
  CHECK_THAT(faults_of(node, "AutoDetect=rsmi"), Mentions("autodetection would find 0"));
  CHECK_THAT(faults_of(node, both + "Cores=0-1,8-9", "24.11"), Mentions("not CPU numbers"));
  CHECK_THAT(faults_of(node, both + "Cores=0", "24.11"), Mentions("whole sockets"));
  CHECK(faults_of(node, "Name=gpu Type=T4 File=/dev/nvidia[0-1] Cores=0-3", "25.05").empty());
  CHECK_THAT(faults_of(node, both + "Cores=0-3", "25.11"), Mentions("neither one socket nor all"));
}

TEST_CASE("folding keeps each node's address and never raises its memory") {
  std::mt19937 random(2);
  std::string text;
  for (int node = 0; node < 300; ++node) {
    text += fmt::format("NodeName=r{}n{} NodeAddr=192.0.2.{} CPUs={} RealMemory={}\n", node % 3, node, random() % 250,
                        4 << random() % 2, 1000 + random() % 30);
  }
  const SlurmConfig folded = parse_slurm_config(fold_node_lines(text + text, "in").text, "out");
  CHECK(folded.lines.size() <= 6);
  std::map<std::string, std::string> addresses;
  for (const SlurmLine& line : folded.lines) {
    const auto names = listed_names(line, "NodeName");
    for (std::size_t i = 0; i < names.size(); ++i) addresses[names[i]] = listed_names(line, "NodeAddr").at(i);
  }
  for (const SlurmLine& line : parse_slurm_config(text, "in").lines) {
    const std::string name = line.find("NodeName").value_or("");
    const SlurmLine kept = find_node_line(folded, name).value_or(SlurmLine{});
    CHECK(addresses[name] == line.find("NodeAddr"));
    CHECK(kept.find("CPUs") == line.find("CPUs"));
    CHECK(number_setting(line, "RealMemory").value_or(0) - number_setting(kept, "RealMemory").value_or(0) <= 10);
  }
}

TEST_CASE("folding compares all of a node's GPU lines, and refuses two machines with one name") {
  const auto gpus = [](const char* node, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += fmt::format("NodeName={} Name=gpu File=/dev/nvidia{}\n", node, i);
    return text;
  };
  const NodeLines folded = fold_node_lines(gpus("n1", 2) + gpus("n2", 1) + gpus("n3", 2), "in");
  CHECK(folded.text == gpus("n[1,3]", 2) + gpus("n2", 1));
  CHECK_THAT(folded.notes.at(0), Mentions("n2 differs"));
  CHECK_THROWS_WITH(fold_node_lines("NodeName=a RealMemory=1\nNodeName=a RealMemory=2", "in"), Mentions("in:2"));
}

}  // namespace
}  // namespace rdma_probe::nodeconf
