#pragma once

#include "bench/settings.hpp"

namespace rdma_probe::protocol {

struct MemoryChoice {
  bool gpu = false;
  std::optional<int> cuda_ordinal;  // by default each NIC's nearest GPU
  RDMA_PROBE_FIELDS(gpu, cuda_ordinal)
};

// What the coordinator tells every agent, once.
struct AgentSettings {
  bench::BenchSettings bench;
  MemoryChoice client_memory;
  MemoryChoice server_memory;
  std::uint64_t largest_size_bytes = 0;  // so that memory is registered once
  bool hugepages = false;
  bool tcp_only = false;
  RDMA_PROBE_FIELDS(bench, client_memory, server_memory, largest_size_bytes, hugepages, tcp_only)

  bool uses_gpu() const { return client_memory.gpu || server_memory.gpu; }
};

}  // namespace rdma_probe::protocol
