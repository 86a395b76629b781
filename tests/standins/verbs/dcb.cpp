// Answers RTM_GETDCB for a made-up interface, as the kernel's dcbnl_ieee_fill does. Its file `standin-dcb` has the
// priorities with PFC as a mask, and then each DSCP with its priority.

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <fstream>
#include <string>

#include "clock.hpp"

namespace verbs_standin {
namespace {

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string attribute(std::uint16_t type, const std::string& payload) {
  const nlattr header{static_cast<std::uint16_t>(NLA_HDRLEN + payload.size()), type};
  return bytes_of(header) + payload + std::string(NLA_ALIGN(payload.size()) - payload.size(), '\0');
}

std::string dcb_answer(const nlmsghdr& question, const std::string& netdev, std::ifstream& file) {
  unsigned pfc_mask = 0;
  file >> pfc_mask;
  // FCoE's Ethertype is in the same table, and is no DSCP.
  std::string table = attribute(DCB_ATTR_IEEE_APP, bytes_of(dcb_app{IEEE_8021QAZ_APP_SEL_ETHERTYPE, 3, 0x8906}));
  for (std::uint16_t dscp = 0, priority = 0; file >> dscp >> priority;) {
    table += attribute(DCB_ATTR_IEEE_APP,
                       bytes_of(dcb_app{IEEE_8021QAZ_APP_SEL_DSCP, static_cast<std::uint8_t>(priority), dscp}));
  }
  const ieee_pfc pfc{.pfc_cap = 8, .pfc_en = static_cast<std::uint8_t>(pfc_mask)};
  const std::string body = bytes_of(dcbmsg{AF_UNSPEC, DCB_CMD_IEEE_GET, 0}) +
                           attribute(DCB_ATTR_IFNAME, netdev + '\0') +
                           attribute(DCB_ATTR_IEEE, attribute(DCB_ATTR_IEEE_ETS, bytes_of(ieee_ets{})) +
                                                        attribute(DCB_ATTR_IEEE_PFC, bytes_of(pfc)) +
                                                        attribute(DCB_ATTR_IEEE_APP_TABLE, table));
  const auto size = static_cast<std::uint32_t>(NLMSG_HDRLEN + body.size());
  return bytes_of(nlmsghdr{size, RTM_GETDCB, 0, question.nlmsg_seq, question.nlmsg_pid}) + body;
}

}  // namespace
}  // namespace verbs_standin

using namespace verbs_standin;

// Root may send to a netlink socket, so the answer takes the real way.
ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  static const auto real = hidden<decltype(sendmsg)>("sendmsg");
  constexpr std::size_t name_offset = NLMSG_HDRLEN + sizeof(dcbmsg) + NLA_HDRLEN;
  const auto* to = static_cast<const sockaddr*>(message->msg_name);
  if (to == nullptr || to->sa_family != AF_NETLINK || message->msg_iov->iov_len <= name_offset)
    return real(socket, message, flags);
  const auto* question = static_cast<const nlmsghdr*>(message->msg_iov->iov_base);
  if (question->nlmsg_type != RTM_GETDCB || static_cast<const dcbmsg*>(NLMSG_DATA(question))->cmd != DCB_CMD_IEEE_GET)
    return real(socket, message, flags);
  const std::string netdev = reinterpret_cast<const char*>(question) + name_offset;
  std::ifstream file("/sys/class/net/" + netdev + "/standin-dcb");
  if (!file) return real(socket, message, flags);
  const std::string answer = dcb_answer(*question, netdev, file);
  const sockaddr_nl own{AF_NETLINK, 0, question->nlmsg_pid, 0};
  sendto(socket, answer.data(), answer.size(), 0, reinterpret_cast<const sockaddr*>(&own), sizeof own);
  return question->nlmsg_len;
}
