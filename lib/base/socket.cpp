#include "base/socket.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

void set_socket_flag(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

PortRange parse_port_range(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto first = parse_number<std::uint16_t>(trim(text.substr(0, dash)));
  const auto last = dash == std::string_view::npos ? first : parse_number<std::uint16_t>(trim(text.substr(dash + 1)));
  if (!first || !last || *first == 0 || *last < *first) {
    throw UsageError("'{}' is not a port range; write it like 60001-60100", printable(text));
  }
  return {*first, *last};
}

SocketAddress::SocketAddress(const std::string& ip, std::uint16_t port, const std::string& interface) {
  auto& v4 = reinterpret_cast<sockaddr_in&>(storage_);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(storage_);
  if (inet_pton(AF_INET, ip.c_str(), &v4.sin_addr) == 1) {
    storage_.ss_family = AF_INET;
  } else if (inet_pton(AF_INET6, ip.c_str(), &v6.sin6_addr) == 1) {
    storage_.ss_family = AF_INET6;
    if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr)) v6.sin6_scope_id = if_nametoindex(interface.c_str());
  } else {
    throw Error("'{}' is not a numeric IP address", printable(ip));
  }
  set_port(port);
}

socklen_t SocketAddress::size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }

// The port is at the same offset in both families.
void SocketAddress::set_port(std::uint16_t port) { reinterpret_cast<sockaddr_in&>(storage_).sin_port = htons(port); }

Descriptor make_tcp_socket(int family, const std::string& interface) {
  Descriptor made(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) throw_errno("cannot create a socket");
  set_socket_flag(made, IPPROTO_TCP, TCP_NODELAY, 1);
  // Before Linux 5.7 only root may; the bound source address then has to do.
  if (!interface.empty()) setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.c_str(), interface.size());
  return made;
}

Descriptor listen_on(SocketAddress address, const std::optional<PortRange>& ports, const std::string& interface) {
  const PortRange range = ports.value_or(PortRange{});
  const unsigned count = range.last - range.first + 1U;
  // A varying start keeps concurrent runs from all trying the same ports first.
  const auto start = static_cast<unsigned>(Clock::now().time_since_epoch().count() / 1000 % count);
  for (unsigned tried = 0; tried < count; ++tried) {
    Descriptor listener = make_tcp_socket(address.family(), interface);
    set_socket_flag(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.family() == AF_INET6) set_socket_flag(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    address.set_port(range.first + (start + tried) % count);
    if (bind(listener.get(), address.get(), address.size()) == 0 && listen(listener.get(), 65535) == 0) return listener;
    if (!ports || (errno != EADDRINUSE && errno != EACCES)) throw_errno("cannot listen");
  }
  throw Error("no port in {}-{} is free; widen port-range", range.first, range.last);
}

Descriptor accept_connection(const Descriptor& listener) {
  return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

std::uint16_t local_port(const Descriptor& socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) throw_errno("getsockname failed");
  return ntohs(address.sin6_port);
}

bool is_passing_send_error(int code) { return code == EAGAIN || code == EINTR || code == ENOBUFS || code == ENOMEM; }

int connect_socket(const Descriptor& socket, SocketAddress peer, Deadline deadline) {
  if (connect(socket.get(), peer.get(), peer.size()) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!wait_for(socket.get(), POLLOUT, deadline)) return ETIMEDOUT;
  int code = 0;
  socklen_t size = sizeof code;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &size);
  return code;
}

}  // namespace base
}  // namespace rdma_probe
