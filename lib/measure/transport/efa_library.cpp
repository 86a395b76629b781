#include "transport/efa_library.hpp"

#include <infiniband/efadv.h>

#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

// Old headers lack these names, but a newer libefa sets the bits all the same.
constexpr std::uint32_t efa_caps_rnr_retry = 1U << 1;
constexpr std::uint32_t efa_caps_rdma_write = 1U << 3;

struct EfaFunctions {
  SharedLibrary library{"libefa.so.1", "EFA needs rdma-core's providers or the AWS EFA installer"};
  decltype(efadv_query_device)* query_device = library.function("efadv_query_device");
  decltype(efadv_create_qp_ex)* create_qp_ex = library.function("efadv_create_qp_ex");
};

const EfaFunctions& efa() {
  static const EfaFunctions functions;
  return functions;
}

}  // namespace

EfaLimits query_efa_limits(ibv_context* context) {
  efadv_device_attr device{};
  if (const int code = efa().query_device(context, &device, sizeof device); code != 0) {
    throw Error("efadv_query_device failed: {}", errno_text(code));
  }
  return {.max_send_requests = device.max_sq_wr,
          .max_receive_requests = device.max_rq_wr,
          .inline_bytes = device.inline_buf_size,
          .max_rdma_bytes = device.max_rdma_size,
          .read = (device.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ) != 0,
          .write = (device.device_caps & efa_caps_rdma_write) != 0,
          .rnr_retry = (device.device_caps & efa_caps_rnr_retry) != 0};
}

ibv_qp* create_srd_queue_pair(ibv_context* context, ibv_qp_init_attr_ex& attributes) {
  efadv_qp_init_attr srd{};
  srd.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD;
  attributes.qp_type = IBV_QPT_DRIVER;
  return efa().create_qp_ex(context, &attributes, &srd, sizeof srd);
}

}  // namespace rdma_probe::transport
