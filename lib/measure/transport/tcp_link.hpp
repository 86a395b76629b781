#pragma once

#include <poll.h>

#include <span>
#include <vector>

#include "transport/link_spec.hpp"
#include "transport/rendezvous.hpp"

namespace rdma_probe::transport {

struct StreamState {
  std::uint32_t resent_packets = 0;  // without the needless ones
  std::uint32_t segment_bytes = 0;
  int path_mtu_bytes = 0;
  std::optional<double> least_round_trip_us;

  std::uint32_t resent_since(const StreamState& earlier) const {
    return resent_packets - std::min(resent_packets, earlier.resent_packets);
  }
};

struct Resends {
  std::uint64_t packets = 0;
  std::uint64_t needless_packets = 0;  // of those: the peer said that it had them already, so they were only late
};

// TCP streams between one interface of each node.
class TcpLink {
 public:
  TcpLink(const LinkSpec& spec, Rendezvous& rendezvous);

  std::size_t streams() const { return streams_.size(); }

  // These never block. They give the number of bytes moved, and throw when the stream is broken.
  std::size_t send(std::size_t stream, std::span<const std::byte> bytes);
  std::size_t receive(std::size_t stream, std::span<std::byte> bytes);
  // Drops what has arrived without copying it, so that the receiver's CPU is not what gets measured.
  std::size_t discard(std::size_t stream);

  // For a sweep, in which streams come and go one by one.
  bool is_open(std::size_t stream) const { return static_cast<bool>(streams_[stream]); }
  void drop(std::size_t stream);
  // What the kernel keeps together as one large packet, a virtual switch drops as one. This keeps pieces apart.
  std::size_t send_piece(std::size_t stream, std::span<const std::byte> bytes);
  StreamState state_of(std::size_t stream) const;
  const std::string& peer_ip() const { return peer_ip_; }

  std::uint64_t sent_bytes() const { return sent_bytes_; }
  std::uint64_t received_bytes() const { return received_bytes_; }
  // Of those sent on one stream, the bytes that the peer's kernel is not known to have, even behind a gap.
  std::uint64_t undelivered_bytes(std::size_t stream) const;
  // Of those sent, the bytes that have left for the peer.
  std::uint64_t transmitted_bytes() const noexcept;
  // Resets the streams, and gives the bytes that had left for the peer and were not yet acknowledged.
  std::uint64_t close();
  Resends resends() const;
  // Waits until a stream is ready for one of `events`, or `limit` has passed.
  void wait(short events, Duration limit);
  // The same, with events for each stream.
  void watch(std::size_t stream, short events) { watched_[stream].events = events; }
  void wait(Duration limit);
  bool ready(std::size_t stream, short events) const { return (watched_[stream].revents & (events | POLLERR)) != 0; }
  [[noreturn]] void throw_stalled(Duration silence) const;

 private:
  void accept_streams(Rendezvous& rendezvous);
  void dial_streams(Rendezvous& rendezvous);
  std::size_t dial_all_at_once(const SocketAddress& server, const std::string& token, Duration limit);
  std::uint64_t queued_bytes(unsigned long request) const;
  std::size_t moved(ssize_t count, std::uint64_t& total) const;
  [[noreturn]] void fail(FailureKind kind, std::string_view what) const;

  const LinkSpec& spec_;
  FlowLabels unrecorded_flows_;
  FlowLabels& flows_;
  std::string peer_ip_;
  std::vector<Descriptor> streams_;
  std::vector<pollfd> watched_;
  std::uint64_t sent_bytes_ = 0;
  std::uint64_t received_bytes_ = 0;
};

// Sends from this port of the link's interface, or where that is taken or 0, from any. Closing it leaves no state
// behind, so that the same flow can be opened again at once.
Descriptor make_stream_socket(const LinkSpec& spec, std::uint16_t port);

}  // namespace rdma_probe::transport
