// The part of TcpLink that opens its streams.

#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/text.hpp"
#include "transport/failure.hpp"
#include "transport/tcp_link.hpp"

namespace rdma_probe::transport {
namespace {

struct TcpInvitation {
  std::string ip;
  std::uint16_t port = 0;
  std::string token;
  std::vector<std::uint16_t> source_ports;  // from the end that dials
  std::string mac;                          // from the end that listens
  RDMA_PROBE_FIELDS(ip, port, token, source_ports, mac)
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

std::string own_mac(const Descriptor& socket, const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  return ioctl(socket.get(), SIOCGIFHWADDR, &request) == 0 ? std::string(request.ifr_hwaddr.sa_data, ETH_ALEN) : "";
}

// What ARP has found for a peer on the same subnet.
std::string known_mac(const Descriptor& socket, SocketAddress peer, const std::string& interface) {
  arpreq request{.arp_pa = *peer.get()};
  interface.copy(request.arp_dev, sizeof request.arp_dev - 1);
  const bool found = peer.family() == AF_INET && ioctl(socket.get(), SIOCGARP, &request) == 0;
  return found && (request.arp_flags & ATF_COM) != 0 ? std::string(request.arp_ha.sa_data, ETH_ALEN) : "";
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
  const TcpInvitation own{
      spec_.address.text, local_port(listener), random_hex(16), {}, own_mac(listener, spec_.nic.name)};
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
        if (missing > 0) --missing;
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
      if (const std::string known = known_mac(streams_[stream], address, spec_.nic.name);
          !known.empty() && !server.mac.empty() && known != server.mac) {
        throw WrongNicAnswered(FailureKind::unreachable,
                               "TCP from {} to {}: another NIC answered the ARP request for that address",
                               spec_.address.text, server.ip);
      }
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
    if (code != 0) {
      refusal = code;
      streams_[stream] = {};
      return;
    }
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

}  // namespace rdma_probe::transport
