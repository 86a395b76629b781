#include "options/perftest.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "model/settings.hpp"

namespace rdma_probe::options {
namespace {

struct PerftestOptions {
  std::string_view names;
  std::string_view advice;  // empty for those that we take
};

// Every option of perftest, since an abbreviation is valid only where it fits one of them all. --help and --version are
// left out, so that no typing mistake ends with status 0 and nothing measured.
// clang-format off
constexpr PerftestOptions perftest_options[] = {
  {"--all --atomic_type --bidirectional --connection --CPU-freq --cq-mod --data_validation --duration --events "
   "--gid-index --ib-dev --ib-port --inline_size --iters --mtu --noPeak --output --outs --perform_warm_up "
   "--pkey_index --port --post_list --qp --rdma_cm --report-counters --report_gbits --rx-depth --size --sl --tclass "
   "--tos --tx-depth --use_cuda --use_cuda_dmabuf --use_hugepages --use_old_post_send --use_rocm "
   "--use_rocm_dmabuf", ""},
  {"--out_json --out_json_file", "use --output FILE.json, whose fields are not perftest's"},
  {"-w --limit_bw", "use --min-gbps"},
  {"-y --limit_msgrate", "use --min-gbps, with the rate times the message size"},
  {"-u --qp-timeout --retry_count", "use --timeout, which takes a time such as 2s"},
  {"-f --margin", "use --warmup; all of --duration is measured"},
  {"--run_infinitely", "use a long --duration"},
  {"--reversed", "name the nodes in the other order, or use --bidirectional"},
  {"-O --dualport --report-per-port", "leave it out: every port is measured and reported, unless --dev chooses"},
  {"-C -H -U --report-cycles --report-histogram --report-histogrm --report-unsorted",
   "use --output FILE.json, which has the latency's percentiles in microseconds"},
  {"-z --comm_rdma_cm --dont_xchg_versions --ipv6-addr", "leave it out: the coordinator introduces the two ends"},
  {"--ipv6 --bind_source_ip", "use --netdev or --gid-index to choose the address"},
  {"--flow_label", "leave it out: every flow gets a label of its own, and --paths tries many"},
  {"--force-link", "use --dev to choose the ports"},
  {"--use_cuda_bus_id", "use --memory cuda:N, or --memory cuda for each NIC's nearest GPU"},
  {"--numa_node --pin_cores --disable_numa", "leave it out: each end runs on the step's cores nearest to its NIC"},
  {"--data_validation_debug", "use --verify"},
  {"--tcp", "use --transport tcp"},
  {"-V", "use --version"},
  {"-B -E -g -J -j -K -k -L -M -P -v -X -Z --aes_block_size --aes_xts --burst_size --client --congest_type "
   "--connectionless --cpu_id --cpu_util --cqe_poll --credentials_path --cuda_mem_type --data_enc_key_app_path "
   "--data_enc_keys_number --dest_ip --dest_mac --dest_port --disable_dynamic_polling --disable_pcie_relaxed --dlid "
   "--encrypt_on_tx --ethertype --flows --flows_burst --gpu_touch --hop_limit --kek_path --latency_gap "
   "--local_ip --local_mac --local_port --log_active_dci_streams --log_dci_streams --mac_fwd --mcg --MGID --mmap "
   "--mmap-offset --mr_per_qp --no_enhanced_reorder --no_lock --odp --opencl_platform_id --payload_file_path --ph "
   "--promiscuous --rate_limit --rate_limit_type --rate_units --raw_ipv6 --raw_mcast --recv_post_list --remote_ip "
   "--remote_mac --remote_port --reply_every --report-both --send_with_imm --server --sig_before --sig_offload "
   "--sniffer --source_ip --source_mac --source_port --tph_mem --typical_pkt_size --unsolicited_write "
   "--use-null-mr --use-srq --use_cuda_pcie_mapping --use_data_direct --use_hl --use_ib_dm_dmabuf --use_mlu "
   "--use_mlu_dmabuf --use_musa --use_musa_bus_id --use_musa_dmabuf --use_musa_pcie_mapping --use_neuron "
   "--use_neuron_dmabuf --use_ooo --use_opencl --use_rss --vector --vlan_en --vlan_pcp "
   "--wait_destroy --write_with_imm", "leave it out: it has no counterpart"}};
// clang-format on

struct PerftestMatch {
  std::string name;
  std::string_view advice;
};

// As getopt_long reads it: the whole name, or else every long name that starts with it.
std::vector<PerftestMatch> perftest_matches(const std::string& given) {
  std::vector<PerftestMatch> matches;
  for (const PerftestOptions& group : perftest_options) {
    for (const std::string& name : split(group.names, " ")) {
      if (name == given) return {{name, group.advice}};
      if (given.size() > 2 && name.starts_with(given)) matches.push_back({name, group.advice});
    }
  }
  return matches;
}

std::string resolve_perftest_name(const std::string& given) {
  const auto matches = perftest_matches(given);
  if (matches.empty()) return given;
  if (matches.size() > 1) {
    std::vector<std::string> names(matches.size());
    std::transform(matches.begin(), matches.end(), names.begin(), [](const auto& match) { return match.name; });
    throw UsageError("unknown option '{}'; write it in full, since it starts several of perftest's: {}", given,
                     join(names, " "));
  }
  const auto& [name, advice] = matches.front();
  if (!advice.empty()) throw UsageError("perftest's '{}' is not an option here; {}", name, advice);
  return name;
}

// Older releases took no number, so a pasted line has its next word here.
std::string gpu_memory(std::string_view runtime, const std::string& number) {
  if (parse_number<std::uint16_t>(number)) return fmt::format("{}:{}", runtime, number);
  throw UsageError(
      "'--use_{0}' takes a GPU's number, and '{1}' is none; write '--use_{0}=0', or use --memory={0} for each NIC's "
      "nearest GPU",
      runtime, printable(number));
}

}  // namespace

// An empty help text keeps an option out of --help.
void declare_perftest_options(cli::CommandLine& command_line, const SetOption& set, const AddNote& note) {
  const auto flag = [&](const char* names, const char* name, const char* text) {
    command_line.flag(
        names, [=](bool) { set(name, text); }, "");
  };
  const auto option = [&](const char* names, const std::function<void(const std::string&)>& take) {
    command_line.option(names, take, "VALUE", "");
  };
  flag("-a,--all", "size", "all");
  flag("-e,--events", "completion", "event");
  flag("--use_old_post_send", "post-api", "list");
  flag("--data_validation", "verify", "true");
  option("-T,--tos", [=](const std::string& tos) { set("tclass", tos); });
  option("--use_cuda", [=](const std::string& gpu) { set("memory", gpu_memory("cuda", gpu)); });
  option("--use_rocm", [=](const std::string& gpu) { set("memory", gpu_memory("rocm", gpu)); });
  option("-A,--atomic_type", [=](const std::string& type) {
    set("atomic", type == "CMP_AND_SWAP" ? "compare-swap" : type == "FETCH_AND_ADD" ? "fetch-add" : type);
  });
  option("-p,--port", [=](const std::string&) { note("perftest's -p was ignored: no port is fixed"); });
  option("-W,--report-counters", [=](const std::string&) {
    note("perftest's -W was ignored: error counters are always reported, and 'rdma-probe counters' shows the rest");
  });
  // We always warm up, report Gb/s, need no CPU frequency, compute no peak, and try dmabuf first.
  command_line.flag(
      "-F,--CPU-freq,--report_gbits,--perform_warm_up,-N,--noPeak,--use_cuda_dmabuf,--use_rocm_dmabuf", [](bool) {},
      "");
  command_line.other_spellings(resolve_perftest_name);
}

void refuse_perftest_word(const std::string& word, std::string_view problem) {
  const std::string program = word.substr(word.rfind('/') + 1);
  if (program.starts_with("ib_") && enum_named<Test>(program.substr(3)))
    throw UsageError("{}; in place of perftest's program, give --test={}", problem, program.substr(3));
  throw UsageError("{}; if it is perftest's server, leave it out and name both nodes with -w SERVER,CLIENT", problem);
}

void refuse_unless_mode(const std::string& word) {
  if (word.empty() || enum_named<Mode>(to_lower(word))) return;
  refuse_perftest_word(word,
                       fmt::format("unknown mode '{}'; choose from {}", word, fmt::join(enum_names(Mode{}), ", ")));
}

void refuse_perftest_output(const std::string& value) {
  if (value != "bandwidth" && value != "message_rate" && value != "latency") return;
  throw UsageError(
      "perftest's '--output={}' prints one figure, and here output names report files; give FILE.csv or FILE.json, "
      "and read the figure there",
      value);
}

}  // namespace rdma_probe::options
