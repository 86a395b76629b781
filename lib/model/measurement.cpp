#include "model/measurement.hpp"

namespace rdma_probe {
inline namespace model {

std::uint64_t default_size_bytes(Test test) {
  if (verb_of(test) == Verb::atomic) return 8;
  return is_latency(test) ? 2 : 65536;
}

}  // namespace model
}  // namespace rdma_probe
