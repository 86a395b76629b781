// Streams, and the other calls that a rank of the mode nccl makes. Work runs only when its stream is asked about, so a
// caller that does not wait gets no result.

#include <deque>

#include "gpu.hpp"

namespace cuda_standin {

struct Stream {
  std::deque<std::function<bool()>> work;
  bool stuck = false;
};

void enqueue(Stream* stream, std::function<bool()> work) { stream->work.push_back(std::move(work)); }

extern "C" {

Result cuStreamCreate(Stream** stream, unsigned /*flags*/) {
  *stream = new Stream;
  return in_context() ? success : invalid_context;
}

Result cuStreamQuery(Stream* stream) {
  for (; !stream->stuck && !stream->work.empty(); stream->work.pop_front()) stream->stuck = !stream->work.front()();
  return stream->stuck ? not_ready : success;
}

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *total = std::size_t{1} << 30;
  *free = has_trait("full") ? std::size_t{100} << 20 : *total;
  return in_context() ? success : invalid_context;
}

}  // extern "C"
}  // namespace cuda_standin
