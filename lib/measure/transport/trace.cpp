#include "transport/trace.hpp"

#include <netdb.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <poll.h>

// After the C library's headers, whose types it uses.
#include <linux/errqueue.h>

#include <array>

#include "transport/tcp_link.hpp"

namespace rdma_probe::transport {
namespace {

constexpr std::uint16_t traceroute_port = 33434;
constexpr std::uint16_t roce_port = 4791;
constexpr std::uint16_t first_roce_source_port = 0xC000;
// Five tiers of switches have nine.
constexpr int most_routers = 9;
// A switch answers from its processor, in a few milliseconds.
constexpr Duration answer_limit = 25ms;

// The sender of the "time exceeded" message that the kernel has queued, if that is what it is.
std::string router_that_answered(const Descriptor& socket) {
  alignas(cmsghdr) std::array<char, 512> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket.get(), &message, MSG_ERRQUEUE) < 0) return "";
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_type != (item->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR)) continue;
    auto* error = reinterpret_cast<sock_extended_err*>(CMSG_DATA(item));
    if (error->ee_type != (error->ee_origin == SO_EE_ORIGIN_ICMP6 ? ICMP6_TIME_EXCEEDED : ICMP_TIME_EXCEEDED)) continue;
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(SO_EE_OFFENDER(error), sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return text.data();
  }
  return "";
}

Descriptor make_datagram_socket(const LinkSpec& spec, std::uint16_t port) {
  const std::string& interface = spec.address.netdev;
  SocketAddress source(spec.address.text, port, interface);
  Descriptor made(socket(source.family(), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.c_str(), interface.size());
  return bind(made.get(), source.get(), source.size()) == 0 ? std::move(made) : Descriptor();
}

}  // namespace

// The routers are counted with ordinary packets, so that no trace ever reaches the peer. An RDMA NIC would count a
// stray packet to its port as an error. Each try takes another path, since some may be dead.
Tracer::Tracer(const LinkSpec& spec, std::string peer_ip) : spec_(spec), peer_ip_(std::move(peer_ip)) {
  constexpr int tries = 5;
  for (int silent = 0; silent < tries && router_count_ < most_routers;) {
    const Answer answer = ask(SOCK_DGRAM, 0, traceroute_port, router_count_ + 1);
    if (answer.arrived) return;
    router_count_ += answer.router.empty() ? 0 : 1;
    silent = answer.router.empty() ? silent + 1 : 0;
  }
}

Tracer::Answer Tracer::ask(int type, std::uint16_t own_port, std::uint16_t peer_port, int hop_limit) const {
  const Descriptor socket =
      type == SOCK_STREAM ? make_stream_socket(spec_, own_port) : make_datagram_socket(spec_, own_port);
  if (!socket || (own_port != 0 && local_port(socket) != own_port)) return {};
  SocketAddress peer(peer_ip_, peer_port, spec_.address.netdev);
  const bool v4 = peer.family() == AF_INET;
  const auto set = [&](int v4_name, int v6_name, int value) {
    setsockopt(socket.get(), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? v4_name : v6_name, &value, sizeof value);
  };
  set(IP_TTL, IPV6_UNICAST_HOPS, hop_limit);
  set(IP_RECVERR, IPV6_RECVERR, 1);
  set(IP_TOS, IPV6_TCLASS, spec_.traffic_class());
  if (connect(socket.get(), peer.get(), peer.size()) != 0 && errno != EINPROGRESS) return {};
  if (type == SOCK_DGRAM && send(socket.get(), "", 0, 0) != 0) return {};
  if (!wait_for(socket.get(), type == SOCK_STREAM ? POLLOUT : POLLIN, Deadline(answer_limit))) return {};
  std::string router = router_that_answered(socket);
  const bool arrived = router.empty();
  return {std::move(router), arrived};
}

std::vector<std::string> Tracer::trace(int type, std::uint16_t own_port, std::uint16_t peer_port) const {
  std::vector<std::string> hops(router_count_);
  for (int hop = 0; hop < router_count_; ++hop) {
    for (int tries = 0; tries < 2 && hops[hop].empty(); ++tries)
      hops[hop] = ask(type, own_port, peer_port, hop + 1).router;
  }
  return hops;
}

std::vector<std::string> Tracer::trace_tcp(std::uint16_t own_port, std::uint16_t peer_port) const {
  return trace(SOCK_STREAM, own_port, peer_port);
}

std::vector<std::string> Tracer::trace_roce(std::uint16_t flow_label) const {
  return trace(SOCK_DGRAM, first_roce_source_port | flow_label, roce_port);
}

}  // namespace rdma_probe::transport
