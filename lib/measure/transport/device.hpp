#pragma once

#include <optional>
#include <string>

#include "model/nic.hpp"
#include "transport/efa_library.hpp"
#include "transport/verbs_handle.hpp"

namespace rdma_probe::transport {

// An opened port of an RDMA device, with its protection domain and limits. It lasts for the run.
class Device {
 public:
  // Connections through rdma_cm must use the context that librdmacm opened.
  Device(const Nic& nic, bool through_cm);

  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_; }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  const ibv_port_attr& port() const { return port_; }
  const std::optional<EfaLimits>& efa() const { return efa_; }
  bool through_cm() const { return !owned_context_; }

  bool can_write() const { return !efa_ || efa_->write; }
  bool can_read() const { return !efa_ || efa_->read; }
  bool can_do_atomics() const { return !efa_ && limits_.atomic_cap != IBV_ATOMIC_NONE; }
  // Whether its provider is known to post a batch of requests correctly through ibv_wr_*.
  bool batches_extended_requests() const;
  std::uint64_t max_send_bytes() const { return port_.max_msg_sz; }
  std::uint64_t max_rdma_bytes() const { return efa_ ? efa_->max_rdma_bytes : port_.max_msg_sz; }
  // Only what the device has: asking for more makes registration fail.
  unsigned remote_access() const;

 private:
  std::string name_;
  Owned<ibv_context> owned_context_;
  ibv_context* context_ = nullptr;
  Owned<ibv_pd> domain_;
  ibv_device_attr limits_{};
  ibv_port_attr port_{};
  std::optional<EfaLimits> efa_;
};

// The text of an errno value from verbs, with the locked-memory limit and its remedy where that may be the cause.
std::string explain_resource_error(int code);

}  // namespace rdma_probe::transport
