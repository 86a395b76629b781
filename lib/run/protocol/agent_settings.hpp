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
  RDMA_PROBE_FIELDS(bench, client_memory, server_memory, largest_size_bytes, hugepages, tcp_only, proves_gpu_paths,
                    soaks)

  bool uses_gpu() const { return client_memory.gpu || server_memory.gpu; }
};

}  // namespace rdma_probe::protocol
