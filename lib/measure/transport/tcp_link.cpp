#include "transport/tcp_link.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/units.hpp"
#include "transport/completion_error.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

// All zero for a stream that is closed.
tcp_info read_tcp_info(const Descriptor& stream) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(stream.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

// `request` is SIOCOUTQ for what is not yet acknowledged, or SIOCOUTQNSD for what is not yet sent.
std::uint64_t send_queue_bytes(const Descriptor& stream, unsigned long request) {
  int bytes = 0;
  if (ioctl(stream.get(), request, &bytes) != 0) throw_errno("cannot read a stream's queue length");
  return bytes;
}

}  // namespace

// What it has yet to send must not go on loading a slow path.
void TcpLink::drop(std::size_t stream) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  if (is_open(stream)) setsockopt(streams_[stream].get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  streams_[stream] = {};
  watched_[stream] = {-1, 0, 0};
}

std::size_t TcpLink::send_piece(std::size_t stream, std::span<const std::byte> bytes) {
  return moved(::send(streams_[stream].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_EOR), sent_bytes_);
}

StreamState TcpLink::state_of(std::size_t stream) const {
  const tcp_info info = read_tcp_info(streams_[stream]);
  // A sender cannot do without this size, and an emulator such as qemu-user leaves it out of tcp_info.
  std::uint32_t segment_bytes = 0;
  socklen_t size = sizeof segment_bytes;
  getsockopt(streams_[stream].get(), IPPROTO_TCP, TCP_MAXSEG, &segment_bytes, &size);
  return {info.tcpi_total_retrans - std::min(info.tcpi_total_retrans, info.tcpi_dsack_dups), segment_bytes,
          static_cast<int>(info.tcpi_pmtu),
          info.tcpi_min_rtt > 0 && info.tcpi_min_rtt < UINT32_MAX ? std::optional<double>(info.tcpi_min_rtt)
                                                                  : std::nullopt};
}

std::size_t TcpLink::moved(ssize_t count, std::uint64_t& total) const {
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (count <= 0)
    fail(FailureKind::broken, fmt::format("the stream broke ({})", count < 0 ? errno_text(errno) : "closed"));
  total += count;
  return count;
}

std::size_t TcpLink::send(std::size_t stream, std::span<const std::byte> bytes) {
  return moved(::send(streams_[stream].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), sent_bytes_);
}

std::size_t TcpLink::receive(std::size_t stream, std::span<std::byte> bytes) {
  return moved(recv(streams_[stream].get(), bytes.data(), bytes.size(), 0), received_bytes_);
}

std::size_t TcpLink::discard(std::size_t stream) {
  constexpr std::size_t most_bytes = std::size_t{1} << 30;
  return moved(recv(streams_[stream].get(), nullptr, most_bytes, MSG_TRUNC), received_bytes_);
}

std::uint64_t TcpLink::queued_bytes(unsigned long request) const {
  std::uint64_t queued = 0;
  for (const Descriptor& stream : streams_) queued += send_queue_bytes(stream, request);
  return queued;
}

std::uint64_t TcpLink::undelivered_bytes(std::size_t stream) const {
  const tcp_info info = read_tcp_info(streams_[stream]);
  const std::uint64_t queued = send_queue_bytes(streams_[stream], SIOCOUTQ);
  if (queued == 0) return 0;
  // The kernel counts what lies behind a gap in packets, of which some may be short. The gap itself remains.
  return queued - std::min(queued - 1, std::uint64_t{info.tcpi_sacked} * info.tcpi_snd_mss);
}

std::uint64_t TcpLink::transmitted_bytes() const noexcept {
  try {
    return sent_bytes_ - std::min(queued_bytes(SIOCOUTQNSD), sent_bytes_);
  } catch (const Error&) {
    return sent_bytes_;
  }
}

std::uint64_t TcpLink::close() {
  const std::uint64_t unacknowledged = queued_bytes(SIOCOUTQ);
  const std::uint64_t unsent = sent_bytes_ - transmitted_bytes();
  sent_bytes_ -= unsent;
  streams_.clear();
  watched_.clear();
  return unacknowledged - std::min(unsent, unacknowledged);
}

Resends TcpLink::resends() const {
  Resends counted;
  for (const Descriptor& stream : streams_) {
    const tcp_info info = read_tcp_info(stream);
    counted.packets += info.tcpi_total_retrans;
    counted.needless_packets += info.tcpi_dsack_dups;
  }
  return counted;
}

void TcpLink::wait(short events, Duration limit) {
  for (pollfd& stream : watched_) stream.events = events;
  wait(limit);
}

void TcpLink::wait(Duration limit) {
  for (pollfd& stream : watched_) stream.revents = 0;
  const timespec timeout{limit / 1s, (limit % 1s).count()};
  ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
}

void TcpLink::throw_stalled(Duration silence) const {
  fail(FailureKind::broken, fmt::format("nothing moved for {}", format_duration(silence)));
}

void TcpLink::fail(FailureKind kind, std::string_view what) const {
  throw MeasurementError(kind, "TCP from {} to {}: {}; {}", spec_.address.text, peer_ip_, what,
                         silent_peer_advice(NicKind::ethernet));
}

}  // namespace rdma_probe::transport
