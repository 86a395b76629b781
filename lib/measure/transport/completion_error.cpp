#include "transport/completion_error.hpp"

#include <fmt/format.h>

#include <cerrno>

namespace rdma_probe::transport {
namespace {

struct Explanation {
  std::string_view what;
  std::string_view advice;
};

Explanation explanation_of(ibv_wc_status status, NicKind kind) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return {"the peer acknowledged nothing, though the NIC kept resending", silent_peer_advice(kind)};
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return {"the peer had no receive buffer ready", "give it a core of its own, or raise rx-depth"};
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
      return {"the peer's NIC could not reach the memory", "see the peer's kernel log for IOMMU or PCIe errors"};
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_BAD_RESP_ERR:
      return {"one end rejected the other's packets", "check that the MTU is the same along the path"};
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
      return {"this NIC could not reach its own buffer", "check the IOMMU, and for GPU memory ACS on the PCIe path"};
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
      return {"this NIC refused the request", "try a smaller size, or no inline data"};
    case IBV_WC_WR_FLUSH_ERR:
      return {"the connection broke", "see both kernel logs for a port that went down or a device reset"};
    default:
      return {"the NIC reported an error", "see the kernel log"};
  }
}

}  // namespace

std::string_view silent_peer_advice(NicKind kind) {
  switch (kind) {
    case NicKind::infiniband:
      return "check the cable, the switch port, the subnet manager and the partition";
    case NicKind::roce:
      return "check the cable, the switch port and its MTU, the route, and that UDP 4791 is allowed";
    case NicKind::efa:
      return "check that the security group allows all traffic to and from itself, and that both nodes share a zone";
    default:
      return "check the cable, the route and the firewall (port-range sets the ports used)";
  }
}

std::string explain_completion(ibv_wc_status status, std::uint32_t vendor_error, NicKind kind, std::string_view path) {
  const auto [what, advice] = explanation_of(status, kind);
  return fmt::format("{} {} (status {}: {}, vendor code {:#x}); {}", what, path, static_cast<int>(status),
                     ibv_wc_status_str(status), vendor_error, advice);
}

bool means_no_path(int code) {
  return code == ETIMEDOUT || code == EHOSTUNREACH || code == EHOSTDOWN || code == ENETUNREACH || code == ENETDOWN ||
         code == ECONNREFUSED || code == ECONNRESET;
}

bool is_local_error(ibv_wc_status status) {
  return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR;
}

}  // namespace rdma_probe::transport
