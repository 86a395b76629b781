// Devices, protection domains, memory regions and address handles.

#include <arpa/inet.h>
#include <glob.h>
#include <infiniband/efadv.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "objects.hpp"

#undef ibv_query_port

namespace efa_standin {
namespace {

std::string folder_of(const Device& device) { return std::string("/sys/class/infiniband/") + device.name; }

std::string first_word(const std::string& path) {
  char word[64] = "";
  if (FILE* file = std::fopen(path.c_str(), "re")) {
    if (std::fscanf(file, "%63s", word) != 1) word[0] = 0;
    std::fclose(file);
  }
  return word;
}

void write_line(const std::string& path, const char* mode, const std::string& line) {
  FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) std::abort();
  std::fprintf(file, "%s\n", line.c_str());
  std::fclose(file);
}

void read_device(Device& device, const char* name) {
  std::snprintf(device.name, sizeof device.name, "%s", name);
  const std::string folder = folder_of(device);
  const auto number = [&](const char* key) { return std::atol(first_word(folder + "/standin/" + key).c_str()); };
  const auto flag = [&](const char* key) { return number(key) != 0; };
  device.traits = {flag("read"),       flag("write"),        flag("rnr_retry"),         flag("events"),
                   flag("blocked"),    flag("other_zone"),   number("max_rdma_bytes"),  number("mbit"),
                   number("delay_us"), number("give_up_ms"), number("receive_stall_ms")};
  device.is_efa = device.traits.mbit > 0;
  inet_pton(AF_INET6, first_word(folder + "/ports/1/gids/0").c_str(), device.gid.raw);
}

void find_devices() {
  glob_t found{};
  glob("/sys/class/infiniband/*", 0, nullptr, &found);
  for (std::size_t i = 0; i < found.gl_pathc; ++i) {
    read_device(host().devices.emplace_back(), std::strrchr(found.gl_pathv[i], '/') + 1);
  }
  globfree(&found);
  if (host().devices.empty()) return;
  start_responder(host().devices.front().gid);
  start_requester(host().devices.front().gid);
}

}  // namespace

Host& host() {
  static Host& only = *new Host;  // the threads outlive static destructors
  return only;
}

std::string fabric_folder() {
  const char* folder = std::getenv("STANDIN_FABRIC");
  if (folder == nullptr) std::abort();
  return folder;
}

int refuse(int code, const std::string& reason) {
  write_line(fabric_folder() + "/refused", "ae", reason);
  return errno = code;
}

// In place, so that a reader never finds an empty file. The numbers only grow.
void Device::publish_counters() const {
  for (const auto& [counter, value] : counters) {
    write_line(folder_of(*this) + "/ports/1/hw_counters/" + counter, "r+e", std::to_string(value));
  }
}

char* resolve(const ibv_pd* domain, const ibv_sge& piece, unsigned access) {
  const auto found = host().regions.find(piece.lkey);
  if (found == host().regions.end()) return nullptr;
  const Region& region = found->second;
  const bool inside = piece.addr >= region.iova && piece.addr - region.iova + piece.length <= region.length;
  if (region.pd != domain || !inside || (region.access & access) != access) return nullptr;
  return static_cast<char*>(region.addr) + (piece.addr - region.iova);
}

}  // namespace efa_standin

using namespace efa_standin;

ibv_device** ibv_get_device_list(int* count) {
  static std::once_flag found;
  std::call_once(found, find_devices);
  auto** list = new ibv_device*[host().devices.size() + 1]();
  std::transform(host().devices.begin(), host().devices.end(), list, [](Device& device) { return &device; });
  if (count != nullptr) *count = static_cast<int>(host().devices.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  auto* context = new ibv_context{};
  context->device = device;
  context->ops.poll_cq = poll_completions;
  context->ops.req_notify_cq = arm_completions;
  context->ops.post_send = post_sends;
  context->ops.post_recv = post_receives;
  return context;
}

int ibv_close_device(ibv_context* context) {
  delete context;
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* limits) {
  *limits = {};
  limits->max_qp_wr = max_send_requests;
  limits->max_cqe = max_completions;
  limits->atomic_cap = IBV_ATOMIC_NONE;
  limits->phys_port_cnt = 1;
  return 0;
}

// The header's wrapper passes a whole, cleared ibv_port_attr.
int ibv_query_port(ibv_context* /*context*/, std::uint8_t number, _compat_ibv_port_attr* attributes) {
  if (number != 1) return refuse(EINVAL, "an EFA has only port 1");
  auto& port = *reinterpret_cast<ibv_port_attr*>(attributes);
  port.state = IBV_PORT_ACTIVE;
  port.max_mtu = port.active_mtu = IBV_MTU_4096;
  port.max_msg_sz = max_send_bytes;
  port.gid_tbl_len = port.pkey_tbl_len = 1;
  return 0;
}

int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  if (port != 1 || index != 0) {
    refuse(EINVAL, "an EFA has only GID 0");
    return -1;
  }
  *gid = device_of(context).gid;
  return 0;
}

int efadv_query_device(ibv_context* context, efadv_device_attr* limits, std::uint32_t length) {
  constexpr std::uint32_t caps_rdma_write = 1U << 3;
  if (!device_of(context).is_efa) return refuse(EOPNOTSUPP, "efadv_query_device on another kind of NIC");
  if (length < offsetof(efadv_device_attr, max_rdma_size) + sizeof limits->max_rdma_size) {
    return refuse(EINVAL, "efadv_device_attr is too short to hold the RDMA capabilities");
  }
  const Traits& traits = device_of(context).traits;
  std::memset(limits, 0, length);
  limits->max_sq_wr = max_send_requests;
  limits->max_rq_wr = max_receive_requests;
  limits->max_sq_sge = limits->max_rq_sge = 1;
  limits->inline_buf_size = max_inline_bytes;
  limits->max_rdma_size = traits.read ? traits.max_rdma_bytes : 0;
  if (traits.read) limits->device_caps |= EFADV_DEVICE_ATTR_CAPS_RDMA_READ;
  if (traits.rnr_retry) limits->device_caps |= EFADV_DEVICE_ATTR_CAPS_RNR_RETRY;
  if (traits.write) limits->device_caps |= caps_rdma_write;
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context, 0}; }

int ibv_dealloc_pd(ibv_pd* domain) {
  const std::lock_guard lock(host().mutex);
  for (const auto& entry : host().regions) {
    if (entry.second.pd == domain) return refuse(EBUSY, "a protection domain is freed before its regions");
  }
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t length, std::uint64_t iova, unsigned access) {
  const Device& device = device_of(domain->context);
  unsigned allowed = unsigned{IBV_ACCESS_LOCAL_WRITE} | IBV_ACCESS_OPTIONAL_RANGE;
  if (device.traits.read) allowed |= IBV_ACCESS_REMOTE_READ;
  if (device.traits.write) allowed |= IBV_ACCESS_REMOTE_WRITE;
  if (device.is_efa && (access & ~allowed) != 0) return refuse_object(EOPNOTSUPP, "access that the device lacks");
  const std::lock_guard lock(host().mutex);
  const std::uint32_t key = ++host().last_handle;
  return &(host().regions[key] = {{domain->context, domain, address, length, key, key, key}, iova, access});
}

int ibv_dereg_mr(ibv_mr* region) {
  const std::lock_guard lock(host().mutex);
  host().regions.erase(std::uint32_t{region->handle});
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* route) {
  const Device& device = device_of(domain->context);
  if (route->port_num != 1 || route->is_global == 0 || route->grh.sgid_index != 0) {
    return refuse_object(EINVAL, "an address handle needs port 1, GID index 0 and the peer's GID");
  }
  // machine.py gives all EFAs, and nothing else, the same first twelve bytes.
  if (std::memcmp(route->grh.dgid.raw, device.gid.raw, 12) != 0) return refuse_object(EINVAL, "the peer is no EFA");
  if (device.traits.other_zone) {
    errno = EINVAL;
    return nullptr;
  }
  const std::lock_guard lock(host().mutex);
  const std::uint32_t number = ++host().last_handle;
  return &(host().address_handles[number] = {{domain->context, domain, number}, route->grh.dgid});
}

int ibv_destroy_ah(ibv_ah* address) {
  const std::lock_guard lock(host().mutex);
  host().address_handles.erase(std::uint32_t{address->handle});
  return 0;
}
