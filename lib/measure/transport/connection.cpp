#include "transport/connection.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "node/addresses.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

std::string address_label(const LinkSpec& spec, std::uint16_t lid) {
  if (spec.nic.kind == NicKind::infiniband) return fmt::format("LID {}", lid);
  if (!spec.address.gid_index) return spec.address.text;
  return fmt::format("{} (GID {})", spec.address.text, *spec.address.gid_index);
}

}  // namespace

Connection::Connection(const Device& local_device, const Region& local_region, const LinkSpec& link_spec)
    : device(local_device),
      region(local_region),
      spec(link_spec),
      queues(device, spec, region.memory().host_bytes() != nullptr) {
  ibv_gid gid{};
  if (!device.through_cm() &&
      ibv_query_gid(device.context(), spec.nic.port, spec.address.gid_index.value_or(0), &gid)) {
    throw_errno("cannot read GID {} of {}", spec.address.gid_index.value_or(0), device.name());
  }
  const int port_mtu = mtu_to_bytes(device.port().active_mtu);
  own = {.first_psn = static_cast<std::uint32_t>(Clock::now().time_since_epoch().count() & 0xFFFFFF),
         .gid = std::string(reinterpret_cast<const char*>(gid.raw), sizeof gid.raw),
         .label = address_label(spec, device.port().lid),
         .lid = device.port().lid,
         .mtu_bytes = std::min(port_mtu, spec.settings.mtu_bytes.value_or(port_mtu)),
         .responder_reads = static_cast<std::uint32_t>(std::clamp(device.limits().max_qp_rd_atom, 1, 255)),
         .source_address = region.memory().address() + Region::source_offset,
         .target_address = region.memory().address() + region.target_offset(),
         .rkey = region.keys().rkey,
         .host_memory = region.memory().host_bytes() != nullptr,
         .partition_keys = spec.nic.partition_keys,
         .routable_lid = node::routable_lid(spec.address),
         .subnet = spec.nic.kind == NicKind::infiniband ? node::subnet_of(spec.address) : ""};
  if (const auto index = spec.settings.pkey_index) {
    std::erase_if(own.partition_keys, [&](const PartitionKey& key) { return key.index != *index; });
  }
}

void Connection::exchange_qp_info(Rendezvous& rendezvous) {
  for (const auto& pair : queues.pairs()) own.queue_pairs.push_back(pair->qp_num);
  own.receive_depth = queues.shape().receive_depth;
  peer = rendezvous.exchange(own);
  if (peer.queue_pairs.size() != own.queue_pairs.size() || peer.gid.size() != sizeof(ibv_gid) ||
      peer.receive_depth < 2) {
    throw DecodeError();
  }
  mtu_bytes = std::min(own.mtu_bytes, peer.mtu_bytes);
}

ibv_ah_attr Connection::route() const {
  ibv_ah_attr route{};
  route.port_num = spec.nic.port;
  route.sl = spec.settings.service_level.value_or(0);
  const bool routed = own.subnet != peer.subnet;
  route.dlid = routed && peer.routable_lid != 0 ? peer.routable_lid : peer.lid;
  const bool by_lid = spec.nic.kind == NicKind::infiniband && !routed &&
                      (spec.address.gid_index.value_or(0) == 0 || own.routable_lid != 0) &&
                      (device.port().flags & IBV_QPF_GRH_REQUIRED) == 0;
  if (by_lid) return route;
  route.is_global = 1;
  std::memcpy(route.grh.dgid.raw, peer.gid.data(), sizeof route.grh.dgid.raw);
  route.grh.sgid_index = spec.address.gid_index.value_or(0);
  route.grh.hop_limit = 64;
  route.grh.traffic_class = spec.traffic_class();
  return route;
}

std::string Connection::describe() const {
  const std::string ends = fmt::format("from {} to {}", own.label, peer.label);
  return device.efa() ? ends : fmt::format("{}, MTU {}, traffic class {}", ends, mtu_bytes, spec.traffic_class());
}

std::uint8_t ack_timeout_exponent(Duration patience) {
  constexpr double unit_s = 4.096e-6;
  // Under a millisecond a healthy fabric's queues would cause resends. The field has five bits.
  constexpr double least = 8;
  constexpr double most = 31;
  const double per_try_s = to_seconds(patience) / (rc_retries + 1);
  return static_cast<std::uint8_t>(std::clamp(std::ceil(std::log2(per_try_s / unit_s)), least, most));
}

std::uint8_t Connection::initiator_reads(std::uint32_t peer_responder_reads) const {
  const auto most = static_cast<std::uint32_t>(std::clamp(device.limits().max_qp_init_rd_atom, 1, 255));
  return std::min({most, peer_responder_reads, spec.settings.outstanding_reads.value_or(most)});
}

}  // namespace rdma_probe::transport
