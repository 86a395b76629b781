#include <memory>

#include <algorithm>
#include "../cuda/gpu.hpp"
#include "standin.hpp"

using cuda_standin::Pointer;
using cuda_standin::Stream;
using namespace nccl_standin;

namespace {

constexpr int float32 = 7;

struct Posted {
  int peer;
  bool sends;
  Pointer array;
  std::size_t count;
};

// The calls since ncclGroupStart.
struct Group {
  Communicator* communicator = nullptr;
  Stream* stream = nullptr;
  std::vector<Posted> posted;
};
std::optional<Group> group;

char* contents_of(Pointer array, std::size_t count) {
  const auto allocation = cuda_standin::allocation_of(array, count * sizeof(float)).value();
  return allocation.contents + allocation.offset_of(array);
}

// Outside a group, an exchange with oneself would never end.
Result post(const Posted& posted, int type, Communicator* communicator, Stream* stream) {
  if (!group || type != float32) return invalid_usage;
  group->communicator = communicator;
  group->stream = stream;
  group->posted.push_back(posted);
  return success;
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) { return *version = STANDIN_VERSION, success; }
Result ncclGetUniqueId(Id* id) { return make_id(*id); }

const char* ncclGetErrorString(Result result) {
  return result == remote_error    ? "remote process exited or there was a network error"
         : result == invalid_usage ? "invalid usage (run with NCCL_DEBUG=WARN for details)"
                                   : "unhandled system error (run with NCCL_DEBUG=INFO for details)";
}

Result ncclCommInitRank(Communicator** communicator, int rank_count, Id id, int rank) {
  if (!cuda_standin::in_context() || rank >= rank_count) return invalid_argument;
  return (*communicator = new Communicator)->join(id, rank, rank_count, STANDIN_VERSION);
}

Result ncclCommGetAsyncError(Communicator* communicator, Result* error) {
  return *error = communicator->error, success;
}
Result ncclCommAbort(Communicator* communicator) { return delete communicator, success; }

Result ncclAllReduce(Pointer source, Pointer target, std::size_t count, int type, int operation,
                     Communicator* communicator, Stream* stream) {
  if (type != float32 || operation != 0) return invalid_argument;
  enqueue(stream, [=] {
    std::copy_n(contents_of(source, count), count * sizeof(float), contents_of(target, count));
    return communicator->all_reduce({reinterpret_cast<float*>(contents_of(target, count)), count});
  });
  return success;
}

Result ncclGroupStart() { return group.emplace(Group{}), success; }

Result ncclSend(Pointer array, std::size_t count, int type, int peer, Communicator* communicator, Stream* stream) {
  return post({peer, true, array, count}, type, communicator, stream);
}

Result ncclRecv(Pointer array, std::size_t count, int type, int peer, Communicator* communicator, Stream* stream) {
  return post({peer, false, array, count}, type, communicator, stream);
}

Result ncclGroupEnd() {
  if (!group) return invalid_usage;
  enqueue(group->stream, [all = *group] {
    std::vector<Transfer> transfers;
    transfers.reserve(all.posted.size());
    for (const Posted& each : all.posted)
      transfers.push_back({each.peer, each.sends, {contents_of(each.array, each.count), each.count * sizeof(float)}});
    return all.communicator->exchange(transfers);
  });
  group.reset();
  return success;
}

}  // extern "C"
