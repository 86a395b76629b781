#include "transport/tcp_link.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "transport/completion_error.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

struct TcpInvitation {
  std::string ip;
  std::uint16_t port = 0;
  std::string token;
  RDMA_PROBE_FIELDS(ip, port, token)
};

// A connection that has not yet shown the token.
struct Caller {
  Descriptor socket;
  std::string said;
};

constexpr std::size_t max_callers = 256;

std::string stream_greeting(const std::string& token, std::size_t stream) {
  return fmt::format("{}{:08}", token, stream);
}

void tune_stream(const Descriptor& socket, int family, int traffic_class) {
  // Closing resets the stream: what is still queued must not load the link during the next measurement.
  const linger reset{1, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  if (traffic_class == 0) return;
  const bool v4 = family == AF_INET;
  setsockopt(socket.get(), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TOS : IPV6_TCLASS, &traffic_class,
             sizeof traffic_class);
}

}  // namespace

TcpLink::TcpLink(const LinkSpec& spec, Rendezvous& rendezvous) : spec_(spec), streams_(spec.lanes) {
  if ((spec.side == Side::client) == spec.client_listens) {
    accept_streams(rendezvous);
  } else {
    dial_streams(rendezvous);
  }
  const int family = SocketAddress(spec.address.text, 0).family();
  for (const Descriptor& stream : streams_) {
    tune_stream(stream, family, spec.traffic_class());
    watched_.push_back({stream.get(), 0, 0});
  }
}

void TcpLink::accept_streams(Rendezvous& rendezvous) {
  const Descriptor listener =
      listen_on(SocketAddress(spec_.address.text, 0, spec_.nic.name), spec_.settings.ports, spec_.nic.name);
  const TcpInvitation own{spec_.address.text, local_port(listener), random_hex(16)};
  peer_ip_ = rendezvous.exchange(own).ip;
  const std::size_t greeting_bytes = stream_greeting(own.token, 0).size();
  const Deadline deadline(3 * spec_.patience * spec_.lanes);  // the client times out first and says why
  std::vector<Caller> callers;
  for (std::size_t missing = streams_.size(); missing > 0;) {
    rendezvous.throw_if_peer_ended();
    if (deadline.expired()) fail(FailureKind::unreachable, "no connection arrived");
    std::vector<pollfd> watched{{listener.get(), POLLIN, 0}};
    for (const Caller& caller : callers) watched.push_back({caller.socket.get(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), 20);
    if (Descriptor socket = accept_connection(listener)) callers.push_back({std::move(socket), ""});
    if (callers.size() > max_callers) callers.erase(callers.begin());
    std::erase_if(callers, [&](Caller& caller) {
      if (read_some(caller.socket.get(), caller.said) == ReadStatus::closed) return true;
      if (caller.said.size() < greeting_bytes) return false;
      const auto stream = parse_number<std::size_t>(std::string_view(caller.said).substr(own.token.size()));
      if (caller.said.starts_with(own.token) && stream && *stream < streams_.size() && !streams_[*stream]) {
        streams_[*stream] = std::move(caller.socket);
        --missing;
      }
      return true;
    });
  }
}

void TcpLink::dial_streams(Rendezvous& rendezvous) {
  const auto server = rendezvous.exchange(TcpInvitation{.ip = spec_.address.text});
  peer_ip_ = server.ip;
  SocketAddress source(spec_.address.text, 0, spec_.nic.name);
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    const Descriptor& socket = streams_[stream] = make_tcp_socket(source.family(), spec_.nic.name);
    if (bind(socket.get(), source.get(), source.size()) != 0) throw_errno("cannot send from {}", spec_.address.text);
    const Deadline deadline(spec_.patience);
    if (const int code = connect_socket(socket, SocketAddress(server.ip, server.port, spec_.nic.name), deadline)) {
      fail(FailureKind::unreachable, fmt::format("no connection to port {} ({})", server.port, errno_text(code)));
    }
    write_all(socket.get(), stream_greeting(server.token, stream), deadline);
  }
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
  for (const Descriptor& stream : streams_) {
    int bytes = 0;
    if (ioctl(stream.get(), request, &bytes) != 0) throw_errno("cannot read a stream's queue length");
    queued += bytes;
  }
  return queued;
}

std::uint64_t TcpLink::acknowledged_bytes() const {
  return sent_bytes_ - std::min(queued_bytes(SIOCOUTQ), sent_bytes_);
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
  const std::uint64_t unsent = queued_bytes(SIOCOUTQNSD);
  sent_bytes_ -= std::min(unsent, sent_bytes_);
  streams_.clear();
  watched_.clear();
  return unacknowledged - std::min(unsent, unacknowledged);
}

Resends TcpLink::resends() const {
  Resends counted;
  for (const Descriptor& stream : streams_) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(stream.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
    counted.packets += info.tcpi_total_retrans;
    counted.needless_packets += info.tcpi_dsack_dups;
  }
  return counted;
}

void TcpLink::wait(short events, Duration limit) {
  for (pollfd& stream : watched_) stream = {stream.fd, events, 0};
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
