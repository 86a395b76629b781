#include "collective/log.hpp"
#include "target.hpp"
#include "watch/nccl_status.hpp"

// What NCCL writes: a rank's log, and the answer of its status port.
void fuzz(std::string_view input) {
  using namespace rdma_probe;
  collective::NcclLog log;
  log.read(input);
  log.sending_nics();
  watch::read_nccl_status(input);
}
