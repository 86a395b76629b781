#include "watch/tcp_sockets.hpp"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "base/descriptor.hpp"

namespace rdma_probe::watch {
namespace {

// From ESTABLISHED to CLOSING, without TIME_WAIT, CLOSE and LISTEN. The header that names them clashes with
// <linux/tcp.h>.
constexpr std::uint32_t states_with_counts = 0xffe & ~(1U << 6 | 1U << 7 | 1U << 10);
constexpr std::uint32_t listening_states = 1U << 10;
constexpr int established_state = 1;
// The number at which the kernel itself suspects the route (tcp_retries1).
constexpr int timeouts_of_a_stall = 3;

// What an older kernel leaves out stays zero.
template <class Struct>
Struct struct_at(std::string_view bytes) {
  Struct value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string address_text(int family, const std::uint32_t* words) {
  const bool is_mapped = family == AF_INET6 && words[0] == 0 && words[1] == 0 && words[2] == htonl(0xffff);
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_mapped ? AF_INET : family, is_mapped ? words + 3 : words, text.data(), text.size());
  return text.data();
}

void add_socket(std::string_view message, TcpSockets& sockets) {
  const auto head = struct_at<inet_diag_msg>(message);
  for (std::size_t at = NLMSG_ALIGN(sizeof head); at + sizeof(rtattr) <= message.size();) {
    const auto attribute = struct_at<rtattr>(message.substr(at));
    if (attribute.rta_len < sizeof attribute) return;
    if (attribute.rta_type == INET_DIAG_INFO) {
      const auto info = struct_at<tcp_info>(message.substr(at, attribute.rta_len).substr(sizeof attribute));
      sockets[std::uint64_t{head.id.idiag_cookie[1]} << 32 | head.id.idiag_cookie[0]] = {
          address_text(head.idiag_family, head.id.idiag_src),
          address_text(head.idiag_family, head.id.idiag_dst),
          info.tcpi_data_segs_out,
          info.tcpi_total_retrans,
          info.tcpi_dsack_dups,
          head.idiag_state == established_state ? info.tcpi_retransmits : 0,
          info.tcpi_bytes_acked + info.tcpi_bytes_received,
          (info.tcpi_rtt - std::min(info.tcpi_rtt, info.tcpi_min_rtt)) / 1e6};
    }
    at += RTA_ALIGN(attribute.rta_len);
  }
}

using TakeSocket = std::function<void(std::string_view message)>;

bool list_family(std::uint8_t family, std::uint32_t states, Deadline deadline, const TakeSocket& take) {
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = family,
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_ext = 1 << (INET_DIAG_INFO - 1),
             .idiag_states = states}};
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0) return false;
  while (!deadline.expired() && wait_for(kernel.get(), POLLIN, deadline)) {
    std::string datagram;
    if (read_some(kernel.get(), datagram) == ReadStatus::closed) return false;
    for (std::size_t at = 0; at + sizeof(nlmsghdr) <= datagram.size();) {
      const std::string_view rest = std::string_view(datagram).substr(at);
      const auto header = struct_at<nlmsghdr>(rest);
      if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_len < sizeof header) return false;
      const std::string_view message = rest.substr(0, header.nlmsg_len).substr(sizeof header);
      if (header.nlmsg_type == NLMSG_DONE) return struct_at<int>(message) == 0;
      take(message);
      at += NLMSG_ALIGN(header.nlmsg_len);
    }
  }
  return false;
}

bool list_sockets(std::uint32_t states, Deadline deadline, const TakeSocket& take) {
  return list_family(AF_INET, states, deadline, take) && list_family(AF_INET6, states, deadline, take);
}

}  // namespace

std::vector<TcpListener> read_tcp_listeners(Deadline deadline) {
  std::vector<TcpListener> listeners;
  list_sockets(listening_states, deadline, [&](std::string_view message) {
    const auto head = struct_at<inet_diag_msg>(message);
    listeners.push_back({address_text(head.idiag_family, head.id.idiag_src), ntohs(head.id.idiag_sport), head.idiag_uid,
                         head.idiag_inode});
  });
  return listeners;
}

std::optional<TcpSockets> read_tcp_sockets(Deadline deadline) {
  TcpSockets sockets;
  const bool complete =
      list_sockets(states_with_counts, deadline, [&](std::string_view message) { add_socket(message, sockets); });
  return complete ? std::optional(std::move(sockets)) : std::nullopt;
}

std::vector<TcpFlow> flows_from(const std::vector<std::string>& addresses, const TcpSockets& before,
                                const TcpSockets& after) {
  const auto is_own = [&](const std::string& address) {
    return std::find(addresses.begin(), addresses.end(), address) != addresses.end();
  };
  std::map<std::string, TcpFlow> by_peer;
  for (const auto& [cookie, now] : after) {
    if (!is_own(now.local_address) || is_own(now.peer_address)) continue;
    const auto found = before.find(cookie);
    const TcpSocket earlier = found != before.end() ? found->second : TcpSocket{};
    // What was sent without any answer may be late or lost. TCP has sent only a little of it again, so it gives no
    // rate.
    const bool delivered = now.bytes != earlier.bytes;
    const std::uint32_t packets = delivered ? now.data_packets - earlier.data_packets : 0;
    const std::uint32_t resent = std::min(packets, now.resent_packets - earlier.resent_packets);
    const bool stalled = now.timeouts_in_a_row >= timeouts_of_a_stall;
    if (!delivered && !stalled) continue;
    TcpFlow& flow = by_peer[now.peer_address];
    flow.peer_address = now.peer_address;
    flow.stalled |= stalled;
    flow.timed_out |= now.timeouts_in_a_row > 0;
    flow.packets += packets;
    flow.bytes += now.bytes - earlier.bytes;
    if (packets > 0) flow.queue_s = std::max({flow.queue_s, now.queue_s, earlier.queue_s});
    flow.lost_packets += resent - std::min(resent, now.needless_packets - earlier.needless_packets);
  }
  std::vector<TcpFlow> flows;
  flows.reserve(by_peer.size());
  for (auto& [peer, flow] : by_peer) {
    flow.stalled &= flow.bytes == 0;
    flows.push_back(std::move(flow));
  }
  return flows;
}

}  // namespace rdma_probe::watch
