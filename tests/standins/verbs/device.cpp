// Devices, protection domains, memory regions, address handles and completion queues.

#include <arpa/inet.h>
#include <glob.h>
#include <infiniband/efadv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "objects.hpp"

#undef ibv_query_port

namespace verbs_standin {
namespace {

PortTraits read_traits(const std::string& path) {
  std::map<std::string, std::string> lines;
  std::ifstream file(path);
  for (std::string key; file >> key;) std::getline(file, lines[key]);
  const auto take = [&](const char* key, auto& value) { std::istringstream(lines.at(key)) >> value; };
  const auto take_lanes = [&](const char* key, Lanes& lanes) {
    std::istringstream words(lines.at(key));
    for (Lane lane; words >> lane.id >> lane.gbps;) lanes.add(lane);
  };
  PortTraits port;
  take("id", port.id);
  take("network", port.network);
  take("vendor_id", port.vendor_id);
  take("mtu", port.mtu);
  take("packet_bytes", port.packet_bytes);
  take("header_bytes", port.header_bytes);
  take("ethernet", port.ethernet);
  take("srd", port.srd);
  take("batches", port.batches);
  take("dead", port.dead);
  take("gpu_loses_reads", port.gpu_loses_reads);
  take("gpu_loses_writes", port.gpu_loses_writes);
  take("ece", port.ece);
  take("speed_without_ece", port.speed_without_ece);
  take("lossless_class", port.lossless_class);
  take("routed_gid", port.routed_gid);
  take("latency_ns", port.latency_ns);
  take("message_ns", port.message_ns);
  take("loss", port.loss);
  take("noise", port.noise);
  take("dips", port.dips);
  take("refresh_ns", port.refresh_ns);
  take_lanes("members", port.members);
  take_lanes("host_path", port.host_path);
  take_lanes("gpu_path", port.gpu_path);
  take_lanes("data_direct_path", port.data_direct_path);
  take_lanes("host_memory", port.host_memory);
  return port;
}

std::vector<Device> find_devices() {
  // Peers reach registered memory as a debugger would.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  glob_t found{};
  glob("/sys/class/infiniband/*/ports/*/standin", 0, nullptr, &found);
  std::vector<Device> devices;
  for (std::size_t i = 0; i < found.gl_pathc; ++i) {
    const std::filesystem::path port = std::filesystem::path(found.gl_pathv[i]).parent_path();
    const std::string name = port.parent_path().parent_path().filename();
    if (devices.empty() || name != devices.back().name) name.copy(devices.emplace_back().name, IBV_SYSFS_NAME_MAX - 1);
    devices.back().ports[std::stoi(port.filename())] = read_traits(port / "standin");
  }
  globfree(&found);
  return devices;
}

int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr* attributes, std::size_t size) {
  const Device& device = device_of(context);
  if (!device.ports.contains(number)) return refuse(EINVAL, "a port that the device lacks");
  ibv_port_attr port{};
  port.state = static_cast<ibv_port_state>(std::stoi(device.attribute(number, "state")));
  port.max_mtu = port.active_mtu = static_cast<ibv_mtu>(std::countr_zero(device.ports.at(number).mtu / 128));
  port.max_msg_sz = device.first_port().srd ? srd_max_send_bytes : 1U << 30;
  port.lid = std::stoi(device.attribute(number, "lid"), nullptr, 0);
  std::memcpy(attributes, &port, std::min(size, sizeof port));
  return 0;
}

}  // namespace

std::string Device::attribute(int port, const std::string& file) const {
  std::string word;
  std::ifstream(std::string("/sys/class/infiniband/") + name + "/ports/" + std::to_string(port) + "/" + file) >> word;
  return word;
}

std::optional<ibv_gid> Device::gid(int port, int index) const {
  ibv_gid found{};
  inet_pton(AF_INET6, attribute(port, "gids/" + std::to_string(index)).c_str(), found.raw);
  return found.global.interface_id != 0 ? std::optional(found) : std::nullopt;
}

}  // namespace verbs_standin

using namespace verbs_standin;

ibv_device** ibv_get_device_list(int* count) {
  static auto& devices = *new std::vector<Device>(find_devices());  // threads outlive static destructors
  auto** list = new ibv_device*[devices.size() + 1]();
  std::transform(devices.begin(), devices.end(), list, [](Device& device) { return &device; });
  if (count != nullptr) *count = static_cast<int>(devices.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  auto* verbs = new verbs_context{};
  verbs->sz = sizeof(verbs_context);
  verbs->query_port = query_port;
  verbs->create_qp_ex = create_pair;
  ibv_context& context = verbs->context;
  context.device = device;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  context.ops.post_send = post_sends;
  context.ops.post_recv = post_receives;
  context.ops.poll_cq = poll_completions;
  return &context;
}

int ibv_close_device(ibv_context* context) {
  delete verbs_get_ctx(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  const PortTraits& port = device_of(context).first_port();
  *limits = {.vendor_id = port.vendor_id,
             .max_qp_wr = max_requests,
             .max_cqe = 1 << 22,
             .max_qp_rd_atom = 16,
             .max_qp_init_rd_atom = 16,
             .atomic_cap = port.srd ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
             .phys_port_cnt = static_cast<std::uint8_t>(device_of(context).ports.rbegin()->first)};
  return 0;
}

int efadv_query_device(ibv_context* /*context*/, efadv_device_attr* limits, std::uint32_t length) {
  constexpr std::uint32_t caps_rdma_write = 1U << 3;
  std::memset(limits, 0, length);
  limits->max_sq_wr = limits->max_rq_wr = max_requests;
  limits->inline_buf_size = 32;
  limits->max_rdma_size = 1U << 30;
  limits->device_caps = EFADV_DEVICE_ATTR_CAPS_RDMA_READ | EFADV_DEVICE_ATTR_CAPS_RNR_RETRY | caps_rdma_write;
  return 0;
}

int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  *gid = device_of(context).gid(port, index).value_or(ibv_gid{});
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context, 0}; }

int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t length, std::uint64_t iova, unsigned /*access*/) {
  const std::uint32_t key = ++fabric().regions_made;
  fabric().regions.at(key) = {getpid(), reinterpret_cast<std::uint64_t>(address), iova, length, false};
  return new ibv_mr{domain->context, domain, address, length, key, key, key};
}

int ibv_dereg_mr(ibv_mr* region) {
  fabric().regions[region->lkey].bytes = 0;
  delete region;
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* route) {
  return new AddressHandle{{domain->context, domain, 0}, *route};
}

int ibv_destroy_ah(ibv_ah* address) {
  delete static_cast<AddressHandle*>(address);
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* /*context*/) {
  errno = EOPNOTSUPP;
  return nullptr;
}

ibv_cq* ibv_create_cq(ibv_context* context, int /*entries*/, void* /*user*/, ibv_comp_channel* /*channel*/,
                      int /*vector*/) {
  auto* queue = new CompletionQueue{};
  queue->context = context;
  return queue;
}

int ibv_destroy_cq(ibv_cq* queue) {
  auto* own = static_cast<CompletionQueue*>(queue);
  if (!own->pairs.empty()) return refuse(EBUSY, "a completion queue is still in use");
  delete own;
  return_to_real_time();
  return 0;
}
