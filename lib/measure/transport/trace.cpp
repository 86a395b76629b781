#include "transport/trace.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <poll.h>

// After the C library's headers, whose types it uses.
#include <linux/errqueue.h>

#include <array>
#include <numeric>
#include <thread>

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
// It answers a few thousand times a second at most.
constexpr Duration probe_interval = 500us;
// Linux's IPV6_FLOWINFO_SEND, which the C library's headers lack.
constexpr int send_flow_label = 33;

// Of the ICMP message that the kernel has queued: who says that time was exceeded, and whether the port was closed.
std::pair<std::string, bool> read_icmp_error(const Descriptor& socket) {
  alignas(cmsghdr) std::array<char, 512> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket.get(), &message, MSG_ERRQUEUE) < 0) return {};
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_type != (item->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR)) continue;
    auto* error = reinterpret_cast<sock_extended_err*>(CMSG_DATA(item));
    if (error->ee_errno == ECONNREFUSED) return {"", true};
    if (error->ee_type != (error->ee_origin == SO_EE_ORIGIN_ICMP6 ? ICMP6_TIME_EXCEEDED : ICMP_TIME_EXCEEDED)) continue;
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(SO_EE_OFFENDER(error), sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return {text.data(), false};
  }
  return {};
}

Descriptor make_datagram_socket(const LinkSpec& spec, std::uint16_t port) {
  const std::string& interface = spec.address.netdev;
  SocketAddress source(spec.address.text, port, interface);
  Descriptor made(socket(source.family(), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.c_str(), interface.size());
  return bind(made.get(), source.get(), source.size()) == 0 ? std::move(made) : Descriptor();
}

}  // namespace

Tracer::Flow Tracer::roce_flow(std::uint16_t flow_label) {
  return {SOCK_DGRAM, static_cast<std::uint16_t>(first_roce_source_port | flow_label), roce_port, flow_label};
}

Descriptor Tracer::send_probe(const Flow& flow, int hop_limit) const {
  Descriptor socket =
      flow.type == SOCK_STREAM ? make_stream_socket(spec_, flow.own_port) : make_datagram_socket(spec_, flow.own_port);
  if (!socket || (flow.own_port != 0 && local_port(socket) != flow.own_port)) return {};
  SocketAddress peer(peer_ip_, flow.peer_port, spec_.address.netdev);
  const bool v4 = peer.family() == AF_INET;
  const auto set = [&](int v4_name, int v6_name, int value) {
    setsockopt(socket.get(), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? v4_name : v6_name, &value, sizeof value);
  };
  set(IP_TTL, IPV6_UNICAST_HOPS, hop_limit);
  set(IP_RECVERR, IPV6_RECVERR, 1);
  set(IP_TOS, IPV6_TCLASS, spec_.traffic_class());
  if (!v4 && flow.flow_label != 0) {
    set(0, send_flow_label, 1);
    reinterpret_cast<sockaddr_in6*>(peer.get())->sin6_flowinfo = htonl(flow.flow_label);
  }
  if (connect(socket.get(), peer.get(), peer.size()) != 0 && errno != EINPROGRESS) return {};
  if (flow.type == SOCK_DGRAM && send(socket.get(), "", 0, 0) != 0) return {};
  return socket;
}

std::vector<Tracer::Answer> Tracer::ask(std::span<const Flow> flows, int hop_limit) const {
  std::vector<Descriptor> sockets;
  for (const Flow& flow : flows) {
    if (!sockets.empty()) std::this_thread::sleep_for(probe_interval);
    sockets.push_back(send_probe(flow, hop_limit));
  }
  const Deadline deadline(answer_limit);
  std::vector<Answer> answers(flows.size());
  for (std::size_t index = 0; index < flows.size(); ++index) {
    if (sockets[index] && wait_for(sockets[index].get(), flows[index].type == SOCK_STREAM ? POLLOUT : POLLIN, deadline))
      std::tie(answers[index].router, answers[index].arrived) = read_icmp_error(sockets[index]);
  }
  return answers;
}

// The routers are counted with ordinary packets, so that no trace ever reaches the peer. An RDMA NIC would count a
// stray packet to its port as an error. Each try takes another path, since some may be dead.
std::vector<std::string> Tracer::any_path() const {
  constexpr int tries = 5;
  const Flow any{.peer_port = traceroute_port};
  std::vector<std::string> routers;
  for (int silent = 0; silent < tries && std::ssize(routers) < most_routers;) {
    Answer answer = ask({&any, 1}, static_cast<int>(routers.size()) + 1).front();
    if (answer.arrived) break;
    silent = answer.router.empty() ? silent + 1 : 0;
    if (silent == 0) routers.push_back(std::move(answer.router));
  }
  return routers;
}

// All flows have the first router in common. The others are asked again for as long as that brings more answers.
std::vector<std::vector<std::string>> Tracer::trace(std::span<const Flow> flows) const {
  std::vector<std::string> routers = any_path();
  for (std::size_t hop = 1; hop < routers.size(); ++hop) routers[hop].clear();
  std::vector traces(flows.size(), routers);
  for (std::size_t hop = 1; hop < routers.size(); ++hop) {
    std::vector<std::size_t> open(flows.size());
    std::iota(open.begin(), open.end(), 0);
    // One round without an answer may only have met a busy host or a full queue.
    for (int silent_rounds = 0; silent_rounds < 2 && !open.empty();) {
      std::vector<Flow> asked(open.size());
      std::transform(open.begin(), open.end(), asked.begin(), [&](std::size_t flow) { return flows[flow]; });
      std::vector<Answer> answers = ask(asked, static_cast<int>(hop) + 1);
      for (std::size_t index = 0; index < open.size(); ++index)
        traces[open[index]][hop] = std::move(answers[index].router);
      const bool answered = std::erase_if(open, [&](std::size_t flow) { return !traces[flow][hop].empty(); }) > 0;
      silent_rounds = answered ? 0 : silent_rounds + 1;
    }
  }
  return traces;
}

std::optional<bool> Tracer::is_on_the_same_leaf() const {
  const Flow any{.peer_port = traceroute_port};
  for (int tries = 0; tries < 2; ++tries) {
    const Answer answer = ask({&any, 1}, 2).front();
    if (answer.arrived || !answer.router.empty()) return answer.arrived;
  }
  return std::nullopt;
}

std::string ip_of_gid(const std::string& gid) {
  const bool v4 = gid.starts_with(std::string(10, '\0') + "\xff\xff");
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(v4 ? AF_INET : AF_INET6, gid.data() + (v4 ? 12 : 0), text.data(), text.size());
  return text.data();
}

}  // namespace rdma_probe::transport
