// When each request completes, and what it does to memory and counters.

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

#include "objects.hpp"

namespace verbs_standin {
namespace {

// A smaller message takes its share of no lane.
constexpr std::uint32_t bulk_bytes = 1024;
// Going back after a loss sends about so many packets again.
constexpr double packets_per_loss = 200;
// Of packets outside the class that the switches keep lossless.
constexpr double lossy_class_loss = 0.002;

enum class Place { host, gpu, gpu_by_data_direct };

// Both ends of a request, with the one whose memory is read first.
struct Ends {
  const SharedPair& from;
  const SharedPair& to;
  Place source, target;
};

bool pulls(const Request& request) { return request.opcode == IBV_WR_RDMA_READ; }

const Receive* next_receive(const SharedPair& peer) {
  return peer.receives_filled == peer.receives_posted ? nullptr : &peer.receives[peer.receives_filled % max_requests];
}

ibv_sge remote_piece(const Request& request, const SharedPair& peer) {
  if (request.opcode != IBV_WR_SEND) return {request.remote_address, request.local.length, request.rkey};
  const ibv_sge buffer = peer.receives[peer.receives_filled % max_requests].buffer;
  return {buffer.addr, request.local.length, buffer.lkey};
}

const SharedRegion& region_of(const ibv_sge& piece) { return fabric().regions[piece.lkey % max_regions]; }

Place kind_of_place(const ibv_sge& piece) {
  const SharedRegion& region = region_of(piece);
  return !region.on_gpu() ? Place::host : region.data_direct ? Place::gpu_by_data_direct : Place::gpu;
}

const Lanes& path_to(const PortTraits& port, Place place) {
  return place == Place::host ? port.host_path : place == Place::gpu ? port.gpu_path : port.data_direct_path;
}

// A fault lies on the path that a job takes, which is Data Direct's where the card has that.
bool takes_jobs_gpu_path(const PortTraits& port, Place place) {
  return place == (port.data_direct_path.count > 0 ? Place::gpu_by_data_direct : Place::gpu);
}

Ends ends_of(const QueuePair& pair, const SharedPair& peer, const Request& request) {
  const Place ours = request.is_inline ? Place::host : kind_of_place(request.local);
  const Place theirs = kind_of_place(remote_piece(request, peer));
  return pulls(request) ? Ends{peer, *pair.shared, theirs, ours} : Ends{*pair.shared, peer, ours, theirs};
}

// A queue pair's draws are the same each time that they are made.
std::minstd_rand dice_of(const QueuePair& pair) {
  return std::minstd_rand(pair.qp_base.qp_num * 0x9e3779b97f4a7c15 >> 35);
}

Lanes lanes_between(const QueuePair& pair, const Ends& ends) {
  std::minstd_rand dice = dice_of(pair);
  Lanes lanes;
  const auto add_end = [&](const PortTraits& port, Place place, std::uint32_t inwards) {
    const Lane member = port.members.items[dice() / 256 % port.members.count];
    lanes.add({member.id + inwards, member.gbps});
    for (const Lane& lane : path_to(port, place)) lanes.add({lane.id + inwards, lane.gbps});
    if (place == Place::host && port.host_memory.count > 0) lanes.add(*port.host_memory.begin());
  };
  add_end(ends.from.port, ends.source, 0);
  add_end(ends.to.port, ends.target, 1);
  return lanes;
}

double loss_of(const QueuePair& pair, const SharedPair& peer) {
  const int lossless = pair.port().lossless_class;
  const bool lossy_class = lossless >= 0 && pair.route.grh.traffic_class != lossless;
  return pair.port().loss + peer.port.loss + (lossy_class ? lossy_class_loss : 0);
}

// Real figures have a tight core and a long low tail, and a dip lasts as long as a connection.
double share_after_noise(const QueuePair& pair) {
  std::minstd_rand dice = dice_of(pair);
  dice.discard(2);
  std::uniform_real_distribution<double> uniform;
  const double usual =
      (pair.shared->ece != 0 ? 1 : pair.port().speed_without_ece) * (1 - pair.port().noise * uniform(dice));
  return uniform(dice) < pair.port().dips ? usual * (0.6 + 0.3 * uniform(dice)) : usual;
}

// A GID ends its prefix with the subnet's number. Before that stands the LID by which a router finds the port.
bool finds_lid(const QueuePair& pair, const SharedPair& peer) {
  const auto word = [](const ibv_gid& gid, int at) { return gid.raw[at] << 8 | gid.raw[at + 1]; };
  if (word(pair.shared->gid, 6) == word(peer.gid, 6)) return pair.route.dlid == peer.lid;
  return pair.route.is_global != 0 && pair.route.dlid == word(peer.gid, 4);
}

bool reaches(const QueuePair& pair, const SharedPair& peer) {
  const SharedPair& own = *pair.shared;
  const bool addressed =
      (pair.route.is_global == 0 || std::memcmp(&pair.route.grh.dgid, &peer.gid, sizeof peer.gid) == 0) &&
      (own.port.ethernet || own.port.srd || finds_lid(pair, peer));
  const bool one_partition = (own.pkey & 0x7fff) == (peer.pkey & 0x7fff) && ((own.pkey | peer.pkey) & 0x8000) != 0;
  const auto routed = [](const SharedPair& end) {
    return end.port.routed_gid < 0 || end.gid_index == end.port.routed_gid;
  };
  return ports_meet(own, peer) && addressed && one_partition && routed(own) && routed(peer) && own.ece == peer.ece;
}

bool needs_receive(const Request& request) {
  return request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

// Leaves `due` open while the peer is not ready for it.
void schedule(QueuePair& pair, Request& request) {
  const SharedPair* peer = find_pair(pair.peer_number);
  if (request.status != IBV_WC_SUCCESS) {
    request.due = request.posted;
  } else if (peer == nullptr || !ports_meet(*pair.shared, *peer) || (peer->ready && !reaches(pair, *peer))) {
    request.status = pair.port().srd ? IBV_WC_RESP_TIMEOUT_ERR : IBV_WC_RETRY_EXC_ERR;
    request.due = request.posted + pair.give_up_ns;
  } else if (peer->ready && (!needs_receive(request) || next_receive(*peer) != nullptr)) {
    double message_ns = pair.port().message_ns;
    if (request.local.length >= bulk_bytes) {
      if (pair.shared->flow.count == 0) start_flow(*pair.shared, lanes_between(pair, ends_of(pair, *peer, request)));
      const double gbps = pair.shared->gbps * share_after_noise(pair) / (1 + loss_of(pair, *peer) * packets_per_loss);
      message_ns = std::max(message_ns, request.local.length * 8.0 / gbps);
    }
    pair.wire_free_ns = std::max(pair.wire_free_ns, static_cast<double>(request.posted)) + request.count * message_ns;
    request.due = std::llround(pair.wire_free_ns + pair.port().latency_ns + peer->port.latency_ns);
  }
}

void* place_of(const ibv_sge& piece) {
  const SharedRegion& region = region_of(piece);
  const bool inside = piece.addr >= region.iova && piece.addr - region.iova + piece.length <= region.bytes;
  return inside ? reinterpret_cast<void*>(region.address + (piece.addr - region.iova)) : nullptr;
}

ibv_wc_status move_bytes(QueuePair& pair, const SharedPair& peer, const Request& request) {
  const ibv_sge piece = remote_piece(request, peer);
  const iovec local{request.is_inline ? reinterpret_cast<void*>(request.local.addr) : place_of(request.local),
                    piece.length};
  const iovec remote{place_of(piece), piece.length};
  if (local.iov_base == nullptr) return IBV_WC_LOC_PROT_ERR;
  if (remote.iov_base == nullptr) return IBV_WC_REM_ACCESS_ERR;
  const pid_t process = region_of(piece).process;
  const Ends ends = ends_of(pair, peer, request);
  if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    process_vm_readv(process, &local, 1, &remote, 1, 0);
    std::uint64_t word = *static_cast<std::uint64_t*>(local.iov_base);
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) word += request.compare_or_add * request.count;
    if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP && word == request.compare_or_add) word = request.swap;
    const iovec result{&word, sizeof word};
    process_vm_writev(process, &result, 1, &remote, 1, 0);
    return IBV_WC_SUCCESS;
  }
  // While the queue has not run empty, the same source cannot have changed, so one copy stands for all.
  const std::array<std::uint64_t, 3> copy{request.local.addr, piece.addr, piece.length};
  const bool lost = (ends.from.port.gpu_loses_reads && takes_jobs_gpu_path(ends.from.port, ends.source)) ||
                    (ends.to.port.gpu_loses_writes && takes_jobs_gpu_path(ends.to.port, ends.target));
  if (std::exchange(pair.last_copy, copy) == copy || lost) return IBV_WC_SUCCESS;
  const auto transfer = pulls(request) ? process_vm_readv : process_vm_writev;
  return transfer(process, &local, 1, &remote, 1, 0) < 0 ? IBV_WC_REM_OP_ERR : IBV_WC_SUCCESS;
}

void count(const SharedPair& end, Count kind, double amount) {
  thread_local std::minstd_rand dice;
  const double whole = std::floor(amount + std::uniform_real_distribution<double>()(dice));
  if (whole <= 0) return;
  const auto refresh_ns = static_cast<Nanoseconds>(kind <= packets_in ? end.port.refresh_ns : 0);
  fabric().counters[end.port.id][kind].add(static_cast<std::uint64_t>(whole), refresh_ns);
}

// Ports count what crosses the wire: headers, acknowledgements and everything that is sent again.
void count_traffic(const QueuePair& pair, const SharedPair& peer, const Request& request) {
  const Ends ends = ends_of(pair, peer, request);
  const PortTraits& port = pair.port();
  const double loss = loss_of(pair, peer);
  const double packets = request.count * std::ceil(static_cast<double>(request.local.length) / port.packet_bytes);
  const double repeats = 1 + loss * packets_per_loss;
  const double bytes = (1.0 * request.count * request.local.length + packets * port.header_bytes) * repeats;
  const double answer_bytes = request.count * (port.header_bytes + 4.0);
  count(ends.from, bytes_out, bytes);
  count(ends.to, bytes_in, bytes);
  count(ends.from, packets_out, packets * repeats);
  count(ends.to, packets_in, packets * repeats);
  count(ends.to, bytes_out, answer_bytes);
  count(ends.from, bytes_in, answer_bytes);
  count(ends.from, resent, packets * loss);
  count(ends.to, out_of_order, packets * loss);
  count(ends.to, damaged, packets * ends.to.port.loss);
}

ibv_wc_status carry_out(QueuePair& pair, const Request& request) {
  SharedPair* peer = find_pair(pair.peer_number);
  if (request.status == IBV_WC_RETRY_EXC_ERR) count(*pair.shared, gave_up, 1);
  if (request.status != IBV_WC_SUCCESS) return request.status;
  if (peer == nullptr) return IBV_WC_RETRY_EXC_ERR;
  const ibv_wc_status status = move_bytes(pair, *peer, request);
  count_traffic(pair, *peer, request);
  if (status != IBV_WC_SUCCESS || !needs_receive(request)) return status;
  Receive& receive = peer->receives[peer->receives_filled % max_requests];
  receive.opcode = request.opcode == IBV_WR_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
  receive.arrived_bytes = request.local.length;
  ++peer->receives_filled;
  return status;
}

QueuePair* next_to_complete(const CompletionQueue& queue) {
  QueuePair* next = nullptr;
  for (QueuePair* pair : queue.pairs) {
    if (pair->sends.empty()) continue;
    Request& first = pair->sends.front();
    if (!first.due) schedule(*pair, first);
    if (first.due && (next == nullptr || first.due < next->sends.front().due)) next = pair;
  }
  return next;
}

int take_arrivals(const CompletionQueue& queue, int most, ibv_wc* completions) {
  int taken = 0;
  for (QueuePair* pair : queue.pairs) {
    for (; taken < most && pair->receives_polled != pair->shared->receives_filled; ++pair->receives_polled) {
      const Receive& receive = pair->shared->receives[pair->receives_polled % max_requests];
      completions[taken++] = {.wr_id = receive.id, .opcode = receive.opcode, .byte_len = receive.arrived_bytes};
    }
  }
  return taken;
}

}  // namespace

bool ports_meet(const SharedPair& own, const SharedPair& peer) {
  if (!peer.has_port) return !own.port.dead;
  const bool loops_back = own.port.id == peer.port.id;
  return loops_back || (own.port.network == peer.port.network && !own.port.dead && !peer.port.dead);
}

// As on a card that is the limit, each completion is preceded by a poll that finds nothing.
int poll_completions(ibv_cq* queue, int most, ibv_wc* completions) {
  auto& own = *static_cast<CompletionQueue*>(queue);
  if (const int arrived = take_arrivals(own, most, completions)) return arrived;
  QueuePair* pair = next_to_complete(own);
  set_device_busy(pair != nullptr);
  if (pair == nullptr) usleep(100);
  own.found_empty = !own.found_empty;
  if (pair == nullptr || own.found_empty) return 0;

  const Request request = pair->sends.front();
  const Nanoseconds until = std::min(request.due.value_or(0), own_time() + millisecond);
  advance_own_time(until);
  if (until < request.due) return 0;
  const ibv_wc_status status = carry_out(*pair, request);
  pair->sends.pop_front();
  pair->sends_taken -= request.count;
  if (pair->sends.empty()) pair->last_copy = {};
  set_device_busy(next_to_complete(own) != nullptr);
  if (!request.signalled && status == IBV_WC_SUCCESS) return 0;
  completions[0] = {.wr_id = request.id, .status = status, .qp_num = pair->qp_base.qp_num};
  return 1;
}

}  // namespace verbs_standin
