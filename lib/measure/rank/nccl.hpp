#pragma once

// The part of nccl.h that a rank uses. RCCL has the same names and values. A test holds this against the real header.

#include <cstddef>

#include "rank/messages.hpp"

namespace rdma_probe::rank {

struct Nccl {
  using Result = int;
  using Communicator = void*;
  using Stream = void*;
  static constexpr Result success = 0;
  static constexpr Result in_progress = 7;
  static constexpr int float32 = 7;
  static constexpr int sum = 0;

  Result (*ncclGetVersion)(int*);
  Result (*ncclGetUniqueId)(UniqueId*);
  Result (*ncclCommInitRank)(Communicator*, int rank_count, UniqueId, int rank);
  Result (*ncclCommGetAsyncError)(Communicator, Result*);
  Result (*ncclCommAbort)(Communicator);
  const char* (*ncclGetErrorString)(Result);
  Result (*ncclAllReduce)(const void*, void*, std::size_t count, int type, int operation, Communicator, Stream);
  Result (*ncclSend)(const void*, std::size_t count, int type, int peer, Communicator, Stream);
  Result (*ncclRecv)(void*, std::size_t count, int type, int peer, Communicator, Stream);
  Result (*ncclGroupStart)();
  Result (*ncclGroupEnd)();
};

#define RDMA_PROBE_NCCL_FUNCTIONS(each)                                                                             \
  each(ncclGetVersion) each(ncclGetUniqueId) each(ncclCommInitRank) each(ncclCommGetAsyncError) each(ncclCommAbort) \
      each(ncclGetErrorString) each(ncclAllReduce) each(ncclSend) each(ncclRecv) each(ncclGroupStart)               \
          each(ncclGroupEnd)

}  // namespace rdma_probe::rank
