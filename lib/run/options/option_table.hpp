#pragma once

// Header-only: the plugin includes this too.

#include <array>
#include <cstdint>
#include <string_view>

namespace rdma_probe::options {

enum class OptionKind { flag, count, number, duration, choice, text };

// An entry gives `rdma-probe run --on-fail`, RDMA_PROBE_ON_FAIL, `on_fail` under [probe], the same inside --rdma-args,
// and for the first `srun_option_count` entries `srun --rdma-on-fail`.
struct OptionInfo {
  std::string_view name;
  OptionKind kind;
  std::string_view value;  // the unit, or the choices between '|'
  std::string_view by_default;
  std::string_view help;
  std::string_view perftest = {};  // its spellings of the option
  std::uint64_t least = 0;
  std::uint64_t most = 0;
};

inline constexpr std::size_t srun_option_count = 14;

// clang-format off
inline constexpr auto option_table = std::to_array<OptionInfo>({
  {"test", OptionKind::text, "TEST,...", "write_bw,read_lat", "{write,read,send,atomic}_{bw,lat}, or all"},
  {"dev", OptionKind::text, "NAME[:PORT],...", "every rail", "Devices, or interfaces for TCP; ^NAME excludes", "-d,--ib-dev"},
  {"netdev", OptionKind::text, "NAME,...", "any", "Choose devices and GIDs by network interface"},
  {"duration", OptionKind::duration, "TIME", "until steady", "Length of each measurement, or of a soak (60s): 200ms, 10m", "-D"},
  {"qps", OptionKind::count, "COUNT|auto", "auto", "Queue pairs or TCP streams", "-q,--qp", 1, 1024},
  {"size", OptionKind::text, "BYTES", "64K; 2 for latency", "Message size: 4K, a list, a range 2..8M, or all", "-s"},
  {"transport", OptionKind::choice, "auto|rc|srd|tcp", "auto", "What carries the traffic", "-c,--connection"},
  {"memory", OptionKind::text, "KIND", "host, and each GPU path once", "host, cuda, cuda:N, host-to-cuda or cuda-to-host; also with rocm or gpu"},
  {"output", OptionKind::text, "FILE,...", "none", "Report files: .json, .csv, .html, .prom; %j is the job, %s the step, %t the time"},
  {"on-fail", OptionKind::choice, "abort|strict|warn|requeue", "abort", "Stop the command on a fault; also when untested; never; or requeue the batch job"},
  {"fault-status", OptionKind::count, "STATUS", "1, or 3 when untested", "Exit status of a step whose command is stopped", "", 1, 255},
  {"spares", OptionKind::count, "COUNT", "0", "For sbatch: so many of the job's nodes are spare", "", 0, 1U << 20},
  {"nccl-library", OptionKind::text, "FILE", "the command's", "For the mode nccl: the path of libnccl or librccl"},
  {"nccl-wrapper", OptionKind::text, "COMMAND", "none", "For the mode nccl: what each rank runs under, such as 'apptainer exec --nv image.sif'"},

  {"iters", OptionKind::count, "COUNT", "until steady", "Messages per queue pair, or latency samples", "-n", 1, 1ULL << 32},
  {"warmup", OptionKind::text, "COUNT|TIME", "until the queue is full", "Messages, or a time with its unit, before timing"},
  {"tx-depth", OptionKind::count, "COUNT", "up to 128; 512 for small sizes", "Messages in flight per queue pair", "-t", 1, 65536},
  {"rx-depth", OptionKind::count, "COUNT", "512 or more", "Receives posted per queue pair", "-r", 1, 65536},
  {"post-list", OptionKind::count, "COUNT", "a quarter of tx-depth", "Requests posted with one call", "-l,--post_list", 1, 65536},
  {"cq-mod", OptionKind::count, "COUNT", "post-list", "Requests per completion", "-Q", 1, 65536},
  {"post-api", OptionKind::choice, "auto|list", "auto", "ibv_wr_* where the provider has it, or always ibv_post_send"},
  {"inline", OptionKind::count, "BYTES", "220 for latency, else 0", "Largest message sent inline", "-I,--inline_size", 0, 4096},
  {"outstanding-reads", OptionKind::count, "COUNT", "the device's most", "Reads or atomics in flight", "-o,--outs", 1, 255},
  {"atomic", OptionKind::choice, "fetch-add|compare-swap", "fetch-add", "The operation of the atomic tests"},
  {"mtu", OptionKind::choice, "256|512|1024|2048|4096", "the smaller port's", "RDMA MTU in bytes", "-m"},
  {"bidirectional", OptionKind::flag, "", "off", "Both ends send; the figure is the sum", "-b"},
  {"ib-port", OptionKind::count, "PORT", "every port", "Only this port of each device", "-i", 1, 255},
  {"gid-index", OptionKind::count, "INDEX", "chosen at each end", "GID table slot", "-x", 0, 255},
  {"tclass", OptionKind::count, "CLASS", "NCCL_IB_TC, or the port's", "Traffic class", "", 0, 255},
  {"sl", OptionKind::count, "LEVEL", "NCCL_IB_SL, or 0", "Service level", "-S", 0, 15},
  {"pkey-index", OptionKind::count, "INDEX", "NCCL_IB_PKEY, or a partition of both ends", "Partition key slot", "--pkey_index", 0, 65535},
  {"rdma-cm", OptionKind::flag, "", "only on iWARP", "Connect through librdmacm", "-R,--rdma_cm"},
  {"completion", OptionKind::choice, "poll|event", "poll", "Spin for completions, or sleep until one comes"},
  {"semantic", OptionKind::choice, "transmit|delivery", "transmit; delivery for latency", "Stop the clock at the sender's completion, or at the receiver"},
  {"verify", OptionKind::flag, "", "off", "Check patterned payloads at the receiver before timing"},
  {"hugepages", OptionKind::flag, "", "off", "Put host buffers in huge pages", "--use_hugepages"},
  {"min-gbps", OptionKind::number, "GBPS", "none", "A link below this is slow"},
  {"max-latency-us", OptionKind::number, "MICROSECONDS", "none", "A link with a median above this is slow"},
  {"rails", OptionKind::count, "COUNT", "as many as most nodes have up", "How many good NICs each node must have", "", 1, 1024},
  {"paths", OptionKind::count, "COUNT|auto", "auto", "Flows to try between distant peers; auto sweeps routed Ethernet, 0 nothing", "", 0, 128},
  {"pattern", OptionKind::choice, "permutation|incast|all-to-all", "permutation", "Who sends to whom in a soak"},
  {"fabric-map", OptionKind::text, "FILE", "Slurm's topology", "Each NIC's switch and port: ibnetdiscover's output, or CSV"},
  {"max-concurrent", OptionKind::count, "COUNT", "no limit", "Measurements at once over the whole fabric", "", 1, 1U << 30},
  {"max-requeues", OptionKind::count, "COUNT", "3", "The probe requeues a job at most so often", "", 0, 1000},
  {"timeout", OptionKind::duration, "TIME", "1s", "Silence after which a link counts as dead"},
  {"start-timeout", OptionKind::duration, "TIME", "300s", "How long to wait for every node's agent"},
  {"port-range", OptionKind::text, "FIRST-LAST", "Slurm's SrunPortRange, or any", "TCP ports to listen on"},
});
// clang-format on

// Null for a name that the table does not have.
constexpr const OptionInfo* find_option(std::string_view name) {
  for (const OptionInfo& option : option_table) {
    if (option.name == name) return &option;
  }
  return nullptr;
}

}  // namespace rdma_probe::options
