// The device as a target.

#include <algorithm>
#include <memory>
#include <thread>

#include "packet.hpp"

namespace efa_standin {
namespace {

Status reject(const Status& status, const char* reason) {
  refuse(0, reason);
  return status;
}

Status consume_receive(QueuePair& pair, const Packet& packet) {
  if (pair.receives.empty()) return receiver_not_ready;
  const Receive receive = pair.receives.front();
  pair.receives.pop_front();
  ibv_wc completion{.wr_id = receive.id, .opcode = IBV_WC_RECV, .byte_len = packet.message_bytes};
  completion.qp_num = pair.qp_base.qp_num;
  Status status;
  if (packet.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    completion.wc_flags = IBV_WC_WITH_IMM;
    completion.imm_data = packet.immediate;
  } else if (packet.message_bytes > receive.buffer.length) {
    completion.status = IBV_WC_LOC_LEN_ERR;
    status = reject(bad_remote_length, "a send longer than its receive");
  } else if (char* bytes = resolve(pair.qp_base.pd, receive.buffer, IBV_ACCESS_LOCAL_WRITE)) {
    std::memcpy(bytes, packet.payload, packet.message_bytes);
    auto& counters = device_of(pair.qp_base.context).counters;
    counters["recv_bytes"] += packet.message_bytes;
    ++counters["recv_wrs"];
  } else {
    completion.status = IBV_WC_LOC_PROT_ERR;
    status = reject(bad_remote_address, "a receive outside registered memory");
  }
  static_cast<CompletionQueue*>(pair.qp_base.recv_cq)->add(completion);
  return status;
}

Status serve_rdma(QueuePair& pair, Packet& packet) {
  const auto& handles = host().address_handles;
  const bool known = std::any_of(handles.begin(), handles.end(), [&](const auto& entry) {
    return entry.second.pd == pair.qp_base.pd && same_gid(entry.second.peer, packet.from);
  });
  if (!known) return reject(unknown_peer, "a read or write from a peer that the target has no address handle for");
  const bool reads = packet.opcode == IBV_WR_RDMA_READ;
  char* bytes = resolve(pair.qp_base.pd, packet.remote, reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
  if (bytes == nullptr) return reject(bad_remote_address, "a read or write outside what the key allows");
  std::memcpy(reads ? packet.payload : bytes, reads ? bytes : packet.payload, packet.remote.length);
  if (!packet.ends_message) return {};
  const Status status = packet.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? consume_receive(pair, packet) : Status{};
  auto& counters = device_of(pair.qp_base.context).counters;
  if (status == Status{}) counters[reads ? "rdma_read_resp_bytes" : "rdma_write_recv_bytes"] += packet.message_bytes;
  return status;
}

Status serve(Packet& packet) {
  const std::lock_guard lock(host().mutex);
  auto& devices = host().devices;
  const auto device = std::find_if(devices.begin(), devices.end(), [&](auto& d) { return same_gid(d.gid, packet.to); });
  if (device == devices.end() || device->traits.blocked) return never_answered;
  const auto found = host().pairs.find(packet.pair);
  // Not logged: a server's last message may well find its client gone.
  if (found == host().pairs.end()) return bad_remote_pair;
  QueuePair& pair = found->second;
  if (pair.qp_base.context->device != &*device || pair.qp_base.state < IBV_QPS_RTR || pair.qkey != packet.qkey) {
    return reject(bad_remote_pair, "a request with the wrong queue pair or qkey");
  }
  if (packet.ends_message && packet.opcode != IBV_WR_RDMA_READ) device->counters["rx_bytes"] += packet.message_bytes;
  return packet.opcode == IBV_WR_SEND ? consume_receive(pair, packet) : serve_rdma(pair, packet);
}

}  // namespace

void start_responder(const ibv_gid& own) {
  std::thread([fd = bound_socket(own, "responder")] {
    for (const auto packet = std::make_unique<Packet>();;) {
      if (recv(fd, packet.get(), sizeof *packet, 0) <= 0) continue;
      packet->answer = serve(*packet);
      const std::uint32_t payload_bytes = packet->opcode == IBV_WR_RDMA_READ ? packet->remote.length : 0;
      send_packet(fd, *packet, payload_bytes, socket_address(packet->from, "requester"));
    }
  }).detach();
}

}  // namespace efa_standin
