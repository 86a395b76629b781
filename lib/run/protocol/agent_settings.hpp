#pragma once

#include "bench/settings.hpp"
#include "transport/gpu_runtime.hpp"

namespace rdma_probe::protocol {

struct MemoryChoice {
  bool gpu = false;
  std::optional<transport::GpuRuntime> runtime;  // by default that of the node's GPUs
  std::optional<int> ordinal;                    // by default each NIC's nearest GPU
  RDMA_PROBE_FIELDS(gpu, runtime, ordinal)
};

// How the ranks of the mode nccl are started.
struct NcclRun {
  std::string library;  // by default the command's
  std::vector<std::string> wrapper;
  std::vector<std::string> command;  // its first words
  RDMA_PROBE_FIELDS(library, wrapper, command)
};

// What the coordinator tells every agent, once.
struct AgentSettings {
  bench::BenchSettings bench;
  MemoryChoice client_memory;
  MemoryChoice server_memory;
  std::uint64_t largest_size_bytes = 0;  // so that memory is registered once
  bool hugepages = false;
  bool tcp_only = false;
  bool proves_gpu_paths = false;  // where the step has GPUs
  bool soaks = false;
  std::optional<NcclRun> nccl;
  RDMA_PROBE_FIELDS(bench, client_memory, server_memory, largest_size_bytes, hugepages, tcp_only, proves_gpu_paths,
                    soaks, nccl)

  bool uses_gpu() const { return client_memory.gpu || server_memory.gpu; }
};

// TCP repeats a lost first packet after 1 s, and then after 2 s more.
inline Duration bootstrap_call_limit(const AgentSettings& settings) {
  return from_seconds(std::max(1.5, 3.5 * settings.bench.timeout_s));
}

}  // namespace rdma_probe::protocol
