#pragma once

#include <array>
#include <span>
#include <vector>

#include "transport/connection.hpp"

namespace rdma_probe::transport {

// Short sends that carry no payload. They are told apart from data, and from each other, by their length.
enum class Signal : std::uint8_t { fence, fence_reply, credit };

// Whether a sender waits for an answer to each message, and so cannot outrun the receiver.
enum class Flow : std::uint8_t { stream, ping_pong };

// One request, with offsets into the local region and an address in the peer's.
struct Request {
  ibv_wr_opcode opcode = IBV_WR_SEND;
  std::size_t local_offset = 0;
  std::uint64_t remote_address = 0;
  std::uint32_t size_bytes = 0;
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
};

// Copies of one work request, built once and linked, of which any tail can be posted with one call.
class RequestChain {
 public:
  RequestChain(const Connection& connection, const Request& request, std::uint32_t length);
  RequestChain(const RequestChain&) = delete;
  RequestChain& operator=(const RequestChain&) = delete;

 private:
  friend class VerbsLink;
  ibv_sge piece_;
  std::vector<ibv_send_wr> requests_;
};

struct Lane {
  ibv_qp* pair = nullptr;
  ibv_qp_ex* extended = nullptr;
  std::uint32_t index = 0;
  std::uint32_t peer_pair = 0;
  std::uint32_t outstanding = 0;  // posted, and not known to be complete
  std::uint32_t unsignalled = 0;  // posted since the last request that asked for a completion
  std::uint32_t receives_used = 0;
  std::uint32_t credits_owed = 0;
  std::uint64_t budget = 0;              // how many more the test wants to post
  std::uint64_t allowance = UINT64_MAX;  // how many more the peer has room for
  bool failed = false;                   // in a sweep
};

// The data path of RC and SRD. Nothing here allocates after construction, except to report an error.
class VerbsLink {
 public:
  VerbsLink(const Device& device, const Region& region, const LinkSpec& spec, Rendezvous& rendezvous);

  const Connection& connection() const { return connection_; }
  std::span<Lane> lanes() { return lanes_; }
  std::uint32_t send_depth() const { return connection_.queues.shape().send_depth; }
  bool delivers_in_order() const { return !connection_.srd_peer; }
  // The link's own test, between the start of a source area and the start of a target area.
  Request test_request() const;

  // Posts `count` requests. With `signalled` the last one asks for a completion; on SRD all do.
  void post(Lane& lane, RequestChain& chain, std::uint32_t count, bool signalled) {
    lane.outstanding += count;
    lane.allowance -= count;
    const std::uint32_t covered = lane.unsignalled + count;
    lane.unsignalled = signalled || !delivers_in_order() ? 0 : covered;
    submit(lane, chain, count, request_id(lane, covered), signalled);
  }

  // Handles the completions that are ready, and says whether there were any. The provider has a read barrier after each
  // completion, so what it announces may then be read with plain loads, on Arm too.
  bool poll() {
    const int count = ibv_poll_cq(completion_queue_, static_cast<int>(completions_.size()), completions_.data());
    if (count < 0) throw_failed("polling", EIO);
    for (int i = 0; i < count; ++i) {
      const ibv_wc& completion = completions_[i];
      if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
        throw_completion_error(completion);
      }
      Lane& lane = lanes_[completion.wr_id >> 32];
      const auto covered = static_cast<std::uint32_t>(completion.wr_id);
      if (covered == receive_mark) {
        take_receive(lane, completion);
      } else {
        lane.outstanding -= covered;
        completed_ += covered;
      }
    }
    return count > 0;
  }

  // The same for a sweep, which receives nothing: a lane that gets no answer fails alone.
  bool poll_each_lane();

  // Starts the two counts below again.
  void forget_traffic() {
    forgotten_ += completed_;
    completed_ = received_ = 0;
  }
  // Every message so far, forgotten or not.
  std::uint64_t posted() const {
    std::uint64_t count = forgotten_ + completed_;
    for (const Lane& lane : lanes_) count += lane.outstanding;
    return count;
  }
  std::uint64_t completed() const { return completed_; }
  std::uint64_t received() const { return received_; }
  std::uint64_t signals(Signal signal) const { return signals_[static_cast<std::size_t>(signal)]; }

  // Fills the receive queues, which replenish() then keeps full.
  void start_receiving(Flow flow);
  void replenish() {
    if (needs_replenishing_) repost_receives();
  }
  // One receive at a chosen place, for use before start_receiving().
  void receive_into(Lane& lane, std::size_t local_offset);
  void send_signal(Lane& lane, Signal signal);
  // Event mode: returns when a completion may be ready, or at the deadline.
  void sleep_until_completion(Deadline deadline);
  [[noreturn]] void throw_stalled(Duration silence) const;

 private:
  static constexpr std::uint32_t receive_mark = UINT32_MAX;
  static std::uint64_t request_id(const Lane& lane, std::uint32_t covered) {
    return std::uint64_t{lane.index} << 32 | covered;
  }

  void submit(Lane& lane, RequestChain& chain, std::uint32_t count, std::uint64_t id, bool signalled) {
    ibv_send_wr& last = chain.requests_.back();
    last.wr_id = id;
    last.send_flags = (last.send_flags & IBV_SEND_INLINE) | (signalled ? IBV_SEND_SIGNALED : 0);
    ibv_send_wr* refused = nullptr;
    const int code = lane.extended != nullptr ? submit_extended(lane, last, count)
                                              : ibv_post_send(lane.pair, &last - (count - 1), &refused);
    if (code != 0) [[unlikely]] {
      throw_failed("posting", code);
    }
  }

  int submit_extended(const Lane& lane, const ibv_send_wr& last, std::uint32_t count) const;
  void take_receive(Lane& lane, const ibv_wc& completion);
  void repost_receives();
  std::uint32_t signal_bytes(Signal signal) const;
  std::uint32_t receive_bytes() const;
  [[noreturn]] void throw_completion_error(const ibv_wc& completion) const;
  [[noreturn]] void throw_failed(const char* doing, int code) const;

  Connection connection_;
  ibv_cq* completion_queue_;
  std::vector<Lane> lanes_;
  std::array<ibv_wc, 64> completions_{};
  std::uint64_t completed_ = 0;
  std::uint64_t forgotten_ = 0;
  std::uint64_t received_ = 0;
  std::array<std::uint64_t, 3> signals_{};
  RequestChain signal_chain_;
  ibv_sge receive_piece_{};
  std::vector<ibv_recv_wr> receive_chain_;
  bool needs_replenishing_ = false;
  bool uses_credits_ = false;
  bool notification_armed_ = false;
};

}  // namespace rdma_probe::transport
