#include "transport/device.hpp"

#include <rdma/rdma_cma.h>
#include <sys/resource.h>

#include "base/error.hpp"
#include "base/units.hpp"

namespace rdma_probe::transport {
namespace {

[[noreturn]] void throw_device_unlisted(const std::string& name) {
  throw Error(
      "libibverbs does not list {}; install its provider (ibverbs-providers), load ib_uverbs, and let jobs use "
      "/dev/infiniband",
      name);
}

Owned<ibv_context> open_verbs_context(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count), ibv_free_device_list);
  for (int i = 0; list && i < count; ++i) {
    if (name != ibv_get_device_name(list.get()[i])) continue;
    Owned<ibv_context> context(ibv_open_device(list.get()[i]));
    if (context) return context;
    throw Error("cannot open {}: {}; jobs need read and write access to /dev/infiniband/uverbs*", name,
                explain_resource_error(errno));
  }
  throw_device_unlisted(name);
}

ibv_context* borrow_cm_context(const std::string& name) {
  // The list is never freed: that would close the contexts, and librdmacm would open new ones for our connections.
  static int count = 0;
  static ibv_context** const contexts = rdma_get_devices(&count);
  if (contexts == nullptr) throw Error("rdma_cm is not available; load rdma_ucm and let jobs use /dev/infiniband");
  for (int i = 0; i < count; ++i) {
    if (name == ibv_get_device_name(contexts[i]->device)) return contexts[i];
  }
  throw_device_unlisted(name);
}

}  // namespace

Device::Device(const Nic& nic, bool through_cm) : name_(nic.name) {
  if (!through_cm) owned_context_ = open_verbs_context(name_);
  context_ = through_cm ? borrow_cm_context(name_) : owned_context_.get();
  int code = ibv_query_device(context_, &limits_);
  if (code == 0) code = ibv_query_port(context_, nic.port, &port_);
  if (code != 0) throw Error("cannot query {} port {}: {}", name_, nic.port, errno_text(code));
  domain_.reset(ibv_alloc_pd(context_));
  if (!domain_) throw Error("cannot create a protection domain on {}: {}", name_, explain_resource_error(errno));
  if (nic.kind == NicKind::efa) efa_ = query_efa_limits(context_);
}

// Broadcom's provider offers the interface, but writes a header only for the last request of a batch. ibv_post_send is
// what every provider is tested with, so any other vendor gets that too.
bool Device::batches_extended_requests() const {
  constexpr std::uint32_t mellanox = 0x02c9;
  constexpr std::uint32_t pensando = 0x1dd8;
  constexpr std::uint32_t soft_roce = 0xffffff;
  const std::uint32_t vendor = limits_.vendor_id;
  return vendor == mellanox || vendor == pci_vendor_mellanox || vendor == pensando || vendor == soft_roce;
}

unsigned Device::remote_access() const {
  return (can_write() ? IBV_ACCESS_REMOTE_WRITE : 0) | (can_read() ? IBV_ACCESS_REMOTE_READ : 0) |
         (can_do_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

std::string explain_resource_error(int code) {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  if (locked.rlim_cur == RLIM_INFINITY || (code != ENOMEM && code != EPERM && code != EAGAIN)) return errno_text(code);
  return fmt::format(
      "{}; the locked-memory limit (memlock) is {}; start slurmd with LimitMEMLOCK=infinity, or raise `ulimit -Hl`",
      errno_text(code), format_size(locked.rlim_cur));
}

}  // namespace rdma_probe::transport
