#pragma once

#include <string>
#include <vector>

#include "transport/queues.hpp"
#include "transport/region.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe::transport {

// A card's options for enhanced connection establishment: struct ibv_ece, which old headers lack.
struct Ece {
  std::uint32_t vendor_id = 0;
  std::uint32_t options = 0;
  std::uint32_t comp_mask = 0;
  RDMA_PROBE_FIELDS(vendor_id, options)
};

// What one end tells the other.
struct QpInfo {
  std::vector<std::uint32_t> queue_pairs;
  std::uint32_t first_psn = 0;
  std::string gid;    // 16 bytes
  std::string label;  // the address as a person reads it
  std::uint16_t lid = 0;
  int mtu_bytes = 0;
  std::uint32_t responder_reads = 0;
  std::uint32_t receive_depth = 0;
  std::uint64_t source_address = 0;
  std::uint64_t target_address = 0;
  std::uint32_t rkey = 0;
  bool host_memory = true;
  std::vector<PartitionKey> partition_keys;  // that this end may use; none where they are not known
  std::vector<std::uint16_t> flow_labels;    // the client's, one for each queue pair; none but on RoCE v2
  std::optional<Ece> ece;
  std::uint16_t routable_lid = 0;  // by which another InfiniBand subnet reaches it
  std::string subnet;              // on InfiniBand
  RDMA_PROBE_FIELDS(queue_pairs, first_psn, gid, label, lid, mtu_bytes, responder_reads, receive_depth, source_address,
                    target_address, rkey, host_memory, partition_keys, flow_labels, ece, routable_lid, subnet)
};

// Queue pairs joined to a peer's. There is one function below for each way of joining them.
struct Connection {
  Connection(const Device& device, const Region& region, const LinkSpec& spec);

  // Needs the queue pairs to exist.
  void exchange_qp_info(Rendezvous& rendezvous);
  // The peer's address, for a queue pair or an address handle.
  ibv_ah_attr route() const;
  // "from 192.0.2.1 (GID 3) to 192.0.2.2 (GID 5), MTU 4096, traffic class 0"
  std::string describe() const;
  std::uint8_t initiator_reads(std::uint32_t peer_responder_reads) const;

  const Device& device;
  const Region& region;
  const LinkSpec& spec;
  Owned<rdma_event_channel> cm_channel;
  std::vector<Owned<rdma_cm_id>> cm_ids;
  Owned<ibv_ah> srd_peer;
  Queues queues;
  QpInfo own;
  QpInfo peer;
  int mtu_bytes = 0;
};

inline constexpr std::uint32_t srd_qkey = 0x11111111;
inline constexpr std::uint8_t rc_retries = 7;

// The NIC waits 4.096 us x 2^this for each acknowledgement, so that it gives up no sooner than `patience`.
std::uint8_t ack_timeout_exponent(Duration patience);

void connect_rc(Connection& connection, Rendezvous& rendezvous);
void connect_through_cm(Connection& connection, Rendezvous& rendezvous);
void connect_srd(Connection& connection, Rendezvous& rendezvous);

constexpr int mtu_to_bytes(ibv_mtu mtu) { return 128 << mtu; }

}  // namespace rdma_probe::transport
