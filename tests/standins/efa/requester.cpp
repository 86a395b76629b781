// The device as an initiator. Each request books a turn on a link of known rate and delay, and each turn goes to any of
// its queue pair's oldest requests, so that they overtake each other. Within a message the end lands first.

#include <algorithm>
#include <thread>

#include "packet.hpp"

namespace efa_standin {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

struct Turn {
  std::uint32_t pair;
  bool last_byte_only;
};

class Requester {
 public:
  explicit Requester(const ibv_gid& own) : socket_(bound_socket(own, "requester")) {
    const timeval patience{.tv_sec = 10};  // for a peer that dies with our packet in hand
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  }

  void book(Clock::time_point when, Turn turn) {
    const auto entry = turns_.emplace(when, turn);
    if (entry == turns_.begin()) booked_.notify_one();
  }

  [[noreturn]] void run() {
    for (lock_.lock();;) {
      if (turns_.empty()) {
        booked_.wait(lock_);
      } else if (const Clock::time_point next = turns_.begin()->first; next > Clock::now()) {
        booked_.wait_until(lock_, next);
      } else {
        take(turns_.extract(turns_.begin()).mapped());
      }
    }
  }

 private:
  // A queue pair may be destroyed whenever the lock is let go, so it is looked up anew each time.
  static QueuePair* find(std::uint32_t number) {
    const auto found = host().pairs.find(number);
    return found == host().pairs.end() ? nullptr : &found->second;
  }

  void take(const Turn& turn) {
    QueuePair* pair = find(turn.pair);
    if (pair == nullptr || pair->in_flight.empty()) return;
    if (turn.last_byte_only) {
      const Request request = pair->in_flight.front();
      transfer(turn.pair, request, request.local.length - 1, 1, false);
      return;
    }
    dice_ = dice_ * 1103515245 + 12345;
    const auto chosen = pair->in_flight.begin() + (dice_ >> 16) % std::min<std::size_t>(pair->in_flight.size(), 8);
    const Request request = *chosen;
    pair->in_flight.erase(chosen);
    const Status status = deliver(turn.pair, request);
    if (pair = find(turn.pair); pair != nullptr) conclude(*pair, request, status);
  }

  Status deliver(std::uint32_t pair, const Request& request) {
    const std::uint32_t length = request.local.length;
    for (std::uint32_t offset = (std::max(length, 1U) - 1) / max_payload_bytes * max_payload_bytes;;) {
      const Status status = transfer(pair, request, offset, std::min(length - offset, max_payload_bytes), offset == 0);
      if (status != Status{} || offset == 0) return status;
      offset -= max_payload_bytes;
    }
  }

  static const char* local_bytes(const QueuePair& pair, const Request& request) {
    const unsigned access = request.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
    return request.is_inline ? request.inline_bytes.data() : resolve(pair.qp_base.pd, request.local, access);
  }

  static Status check(const QueuePair& pair, const Request& request) {
    const auto handle = host().address_handles.find(request.address_handle);
    const long most = request.opcode == IBV_WR_SEND ? max_send_bytes : traits_of(pair).max_rdma_bytes;
    Status status;
    if (handle == host().address_handles.end() || handle->second.pd != pair.qp_base.pd) {
      status = invalid_address_handle;
      refuse(0, "a request without a valid address handle");
    } else if (request.local.length > most) {
      status = bad_local_length;
      refuse(0, "a message above the device's limit");
    } else if (local_bytes(pair, request) == nullptr) {
      status = invalid_local_key;
      refuse(0, "a request outside registered memory");
    }
    return status;
  }

  Status transfer(std::uint32_t number, const Request& request, std::uint32_t offset, std::uint32_t length, bool last) {
    const QueuePair* pair = find(number);
    if (pair == nullptr) return {IBV_WC_WR_FLUSH_ERR, 1};
    if (const Status status = check(*pair, request); status != Status{}) return status;
    if (traits_of(*pair).blocked) return never_answered;
    const bool reads = request.opcode == IBV_WR_RDMA_READ;
    static_cast<Header&>(packet_) = {.from = device_of(pair->qp_base.context).gid,
                                     .to = host().address_handles.at(request.address_handle).peer,
                                     .pair = request.peer_pair,
                                     .qkey = request.qkey,
                                     .opcode = request.opcode,
                                     .remote = {request.remote_address + offset, length, request.rkey},
                                     .message_bytes = request.local.length,
                                     .immediate = request.immediate,
                                     .ends_message = last};
    if (!reads) std::memcpy(packet_.payload, local_bytes(*pair, request) + offset, length);
    if (!exchange(reads ? 0 : length)) return never_answered;
    pair = find(number);
    if (reads && pair != nullptr && packet_.answer == Status{}) {
      char* bytes = resolve(pair->qp_base.pd, request.local, IBV_ACCESS_LOCAL_WRITE);
      if (bytes == nullptr) return invalid_local_key;
      std::memcpy(bytes + offset, packet_.payload, length);
    }
    return packet_.answer;
  }

  bool exchange(std::uint32_t payload_bytes) {
    lock_.unlock();
    const bool answered = send_packet(socket_, packet_, payload_bytes, socket_address(packet_.to, "responder")) &&
                          recv(socket_, &packet_, sizeof packet_, 0) > 0;
    lock_.lock();
    return answered;
  }

  void conclude(QueuePair& pair, const Request& request, const Status& status) {
    const bool waits_for_receive = status == receiver_not_ready && pair.rnr_retry == retry_for_ever;
    const bool resends =
        status == never_answered && Clock::now() < request.posted + milliseconds(traits_of(pair).give_up_ms);
    if (waits_for_receive || resends) {
      pair.in_flight.push_back(request);
      return book(Clock::now() + milliseconds(resends ? 20 : 1), {pair.qp_base.qp_num, false});
    }
    if (status == Status{}) count(device_of(pair.qp_base.context), request);
    // The provider reports a finished read as a send.
    const bool wrote = request.opcode != IBV_WR_SEND && request.opcode != IBV_WR_RDMA_READ;
    ibv_wc completion{request.id, status.status, wrote ? IBV_WC_RDMA_WRITE : IBV_WC_SEND, status.vendor_code};
    completion.qp_num = pair.qp_base.qp_num;
    static_cast<CompletionQueue*>(pair.qp_base.send_cq)->add(completion);
  }

  static void count(Device& device, const Request& request) {
    const bool reads = request.opcode == IBV_WR_RDMA_READ;
    const std::string kind = request.opcode == IBV_WR_SEND ? "send" : reads ? "rdma_read" : "rdma_write";
    ++device.counters[kind + "_wrs"];
    device.counters[kind + "_bytes"] += request.local.length;
    device.counters[reads ? "rx_bytes" : "tx_bytes"] += request.local.length;
  }

  static const Traits& traits_of(const QueuePair& pair) { return device_of(pair.qp_base.context).traits; }

  int socket_;
  std::unique_lock<std::mutex> lock_{host().mutex, std::defer_lock};
  std::condition_variable booked_;
  std::multimap<Clock::time_point, Turn> turns_;
  std::uint32_t dice_ = 1;
  Packet packet_{};
};

Requester* requester = nullptr;

}  // namespace

void start_requester(const ibv_gid& own) {
  requester = new Requester(own);
  std::thread([] { requester->run(); }).detach();
}

void launch(QueuePair& pair, Request request) {
  Device& device = device_of(pair.qp_base.context);
  request.posted = Clock::now();
  // Whoever watches the last byte of a ping sees it before the wire could have carried it.
  if (request.opcode == IBV_WR_RDMA_WRITE && pair.in_flight.empty() && request.local.length > 1) {
    requester->book(request.posted, {pair.qp_base.qp_num, true});
  }
  const std::chrono::nanoseconds on_the_link(std::int64_t{request.local.length} * 8000 / device.traits.mbit);
  device.link_free = std::max(device.link_free, request.posted) + on_the_link;
  requester->book(device.link_free + microseconds(device.traits.delay_us), {pair.qp_base.qp_num, false});
  pair.in_flight.push_back(std::move(request));
}

}  // namespace efa_standin
