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
  std::vector<std::uint16_t> source_ports;  // from the end that dials
  RDMA_PROBE_FIELDS(ip, port, token, source_ports)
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

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

void tune_stream(const Descriptor& socket, const LinkSpec& spec) {
  // Closing resets the stream: what is still queued must not load the link during the next measurement.
  const linger reset{1, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  const bool v4 = SocketAddress(spec.address.text, 0).family() == AF_INET;
  // Linux would give each connection a random IPv6 flow label, and so another path.
  if (!v4) set_option(socket, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
  if (spec.traffic_class() == 0) return;
  set_option(socket, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TOS : IPV6_TCLASS, spec.traffic_class());
}

// On the port that it had before, if that is free, since the flows' paths depend on it.
Descriptor make_listener(const LinkSpec& spec, std::uint16_t port) {
  const SocketAddress address(spec.address.text, 0, spec.nic.name);
  try {
    return listen_on(address, port != 0 ? PortRange{port, port} : spec.settings.ports, spec.nic.name);
  } catch (const Error&) {
    if (port == 0) throw;
    return listen_on(address, spec.settings.ports, spec.nic.name);
  }
}

}  // namespace

Descriptor make_stream_socket(const LinkSpec& spec, std::uint16_t port) {
  SocketAddress source(spec.address.text, port, spec.nic.name);
  Descriptor socket = make_tcp_socket(source.family(), spec.nic.name);
  tune_stream(socket, spec);
  if (bind(socket.get(), source.get(), source.size()) == 0) return socket;
  source.set_port(0);
  if (bind(socket.get(), source.get(), source.size()) != 0) throw_errno("cannot send from {}", spec.address.text);
  return socket;
}

TcpLink::TcpLink(const LinkSpec& spec, Rendezvous& rendezvous)
    : spec_(spec), flows_(spec.flows != nullptr ? *spec.flows : unrecorded_flows_), streams_(spec.lanes) {
  if ((spec.side == Side::client) == spec.client_listens) {
    accept_streams(rendezvous);
  } else {
    dial_streams(rendezvous);
  }
  for (const Descriptor& stream : streams_) watched_.push_back({stream.get(), 0, 0});
}

void TcpLink::accept_streams(Rendezvous& rendezvous) {
  const Descriptor listener = make_listener(spec_, flows_.listener_port);
  tune_stream(listener, spec_);
  const TcpInvitation own{spec_.address.text, local_port(listener), random_hex(16)};
  const TcpInvitation dialler = rendezvous.exchange(own);
  if (dialler.source_ports.size() != streams_.size()) throw DecodeError();
  peer_ip_ = dialler.ip;
  flows_ = {dialler.source_ports, own.port};
  const std::size_t greeting_bytes = stream_greeting(own.token, 0).size();
  // The kernel answers the calls meanwhile.
  const std::size_t coming = spec_.opening_limit ? rendezvous.receive<std::size_t>() : streams_.size();
  // Outside a sweep the client times out first and says why.
  const Deadline deadline(spec_.opening_limit.value_or(3 * spec_.patience * spec_.lanes));
  std::vector<Caller> callers;
  for (std::size_t missing = coming; missing > 0;) {
    rendezvous.throw_if_peer_ended();
    if (deadline.expired() && spec_.opening_limit) return;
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
        tune_stream(caller.socket, spec_);
        streams_[*stream] = std::move(caller.socket);
        missing -= missing > 0 ? 1 : 0;
      }
      return true;
    });
  }
}

void TcpLink::dial_streams(Rendezvous& rendezvous) {
  flows_.labels.resize(streams_.size());
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    streams_[stream] = make_stream_socket(spec_, flows_.labels[stream]);
    flows_.labels[stream] = local_port(streams_[stream]);
  }
  const auto server = rendezvous.exchange(TcpInvitation{.ip = spec_.address.text, .source_ports = flows_.labels});
  peer_ip_ = server.ip;
  flows_.listener_port = server.port;
  const SocketAddress address(server.ip, server.port, spec_.nic.name);
  if (spec_.opening_limit) return rendezvous.send(dial_all_at_once(address, server.token, *spec_.opening_limit));
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    const Deadline deadline(spec_.patience);
    if (const int code = connect_socket(streams_[stream], address, deadline)) {
      fail(FailureKind::unreachable, fmt::format("no connection to port {} ({})", server.port, errno_text(code)));
    }
    write_all(streams_[stream].get(), stream_greeting(server.token, stream), deadline);
  }
}

// Gives the number that connected, and closes the others.
std::size_t TcpLink::dial_all_at_once(const SocketAddress& server, const std::string& token, Duration limit) {
  const Clock::time_point began = Clock::now();
  Deadline deadline(limit);
  int refusal = ETIMEDOUT;
  std::size_t connected = 0;
  std::vector<pollfd> calls;
  const auto settle = [&](std::size_t stream, int code) {
    calls[stream].fd = -1;
    if (code != 0) return refusal = code, void(streams_[stream] = {});
    write_all(streams_[stream].get(), stream_greeting(token, stream), Deadline(limit));
    if (connected++ == 0) deadline = deadline.within(spec_.time_for_other_flows(Clock::now() - began));
  };
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    SocketAddress address = server;
    calls.push_back({streams_[stream].get(), POLLOUT, 0});
    if (connect(calls.back().fd, address.get(), address.size()) != 0 && errno != EINPROGRESS) settle(stream, errno);
  }
  const auto is_waiting = [](const pollfd& call) { return call.fd >= 0; };
  while (std::any_of(calls.begin(), calls.end(), is_waiting) &&
         ::poll(calls.data(), calls.size(), deadline.remaining_ms()) != 0) {
    for (std::size_t stream = 0; stream < calls.size(); ++stream) {
      if (!is_waiting(calls[stream]) || calls[stream].revents == 0) continue;
      int code = 0;
      socklen_t size = sizeof code;
      getsockopt(calls[stream].fd, SOL_SOCKET, SO_ERROR, &code, &size);
      settle(stream, code);
    }
  }
  for (std::size_t stream = 0; stream < calls.size(); ++stream) {
    if (is_waiting(calls[stream])) streams_[stream] = {};
  }
  if (connected > 0) return connected;
  fail(FailureKind::unreachable,
       fmt::format("no connection to port {} ({})", flows_.listener_port, errno_text(refusal)));
}

void TcpLink::drop(std::size_t stream) {
  streams_[stream] = {};
  watched_[stream] = {-1, 0, 0};
}

std::size_t TcpLink::send_piece(std::size_t stream, std::span<const std::byte> bytes) {
  return moved(::send(streams_[stream].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_EOR), sent_bytes_);
}

StreamState TcpLink::state_of(std::size_t stream) const {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(streams_[stream].get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return {info.tcpi_total_retrans - std::min(info.tcpi_total_retrans, info.tcpi_dsack_dups), info.tcpi_snd_mss,
          static_cast<int>(info.tcpi_pmtu)};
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

std::uint64_t TcpLink::undelivered_bytes(std::size_t stream) const {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(streams_[stream].get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  int queued = 0;
  if (ioctl(streams_[stream].get(), SIOCOUTQ, &queued) != 0) throw_errno("cannot read a stream's queue length");
  if (queued == 0) return 0;
  // The kernel counts what lies behind a gap in packets, of which some may be short. The gap itself remains.
  return queued - std::min<std::uint64_t>(queued - 1, std::uint64_t{info.tcpi_sacked} * info.tcpi_snd_mss);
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
