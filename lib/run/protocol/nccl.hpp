#pragma once

// The records of the frame `nccl`. An agent answers each order once, under the order's number.

#include "model/nccl.hpp"

namespace rdma_probe::protocol {

enum class NcclStep : std::uint8_t {
  call,     // connect to the peers' bootstrap addresses
  start,    // start the ranks that are not running
  make_id,  // on the first rank
  join,
  run,
  leave,
  kill,
};
RDMA_PROBE_ENUM_NAMES(NcclStep, "call", "start", "make-id", "join", "run", "leave", "kill")

struct BootstrapPeer {
  std::string address;
  std::uint16_t port = 0;
  RDMA_PROBE_FIELDS(address, port)
};

struct NcclOrder {
  NcclStep step = NcclStep::start;
  std::optional<std::uint32_t> gpu;  // by default the ranks of all the step's GPUs
  std::uint32_t first_rank = 0;
  std::uint32_t rank_count = 0;
  std::string id;
  Operation operation = Operation::all_reduce;
  std::uint64_t size_bytes = 0;
  std::uint32_t iterations = 0;
  bool checks = false;
  std::vector<BootstrapPeer> peers;
  RDMA_PROBE_FIELDS(step, gpu, first_rank, rank_count, id, operation, size_bytes, iterations, checks, peers)
};

struct NcclAnswer {
  std::optional<Failure> failure;
  std::vector<std::optional<std::string>> call_errors;
  std::uint64_t free_bytes = 0;  // on the fullest GPU
  std::string id;
  double elapsed_s = 0;  // summed over the ranks
  std::uint64_t wrong_elements = 0;
  std::uint32_t nic_count = 0;  // that the communicator sends on
  std::string warning;          // NCCL's first, from ranks that were killed
  std::optional<NcclUse> use;
  std::optional<Bootstrap> bootstrap;  // as the library itself chose it
  RDMA_PROBE_FIELDS(failure, call_errors, free_bytes, id, elapsed_s, wrong_elements, nic_count, warning, use, bootstrap)
};

}  // namespace rdma_probe::protocol
