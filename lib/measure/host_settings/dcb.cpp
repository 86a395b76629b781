#include "host_settings/dcb.hpp"

#include <fmt/format.h>
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <memory>
#include <set>

#include "base/text.hpp"

namespace rdma_probe::host_settings {
namespace {

nlattr* child_of(nlattr* nest, int type) {
  return nest != nullptr ? nla_find(static_cast<nlattr*>(nla_data(nest)), nla_len(nest), type) : nullptr;
}

std::string describe_pfc(const nlattr* attribute) {
  ieee_pfc pfc{};
  nla_memcpy(&pfc, attribute, sizeof pfc);
  std::vector<std::string> priorities;
  for (int priority = 0; priority < IEEE_8021QAZ_MAX_TCS; ++priority) {
    if ((pfc.pfc_en >> priority & 1) != 0) priorities.push_back(std::to_string(priority));
  }
  return priorities.empty() ? "off" : "on for priority " + join(priorities, ",");
}

// The kernel lists the entries in the order in which they were made.
std::string describe_dscp_map(nlattr* table) {
  constexpr int selects_dscp = 5;            // old headers lack it
  std::set<std::pair<int, int>> priorities;  // by DSCP
  int left = nla_len(table);
  for (auto* entry = static_cast<nlattr*>(nla_data(table)); nla_ok(entry, left) != 0; entry = nla_next(entry, &left)) {
    dcb_app app{};
    nla_memcpy(&app, entry, sizeof app);
    if (nla_type(entry) == DCB_ATTR_IEEE_APP && app.selector == selects_dscp)
      priorities.emplace(app.protocol, app.priority);
  }
  std::vector<std::string> ranges;
  for (const auto& [first, priority] : priorities) {
    if (priorities.contains({first - 1, priority})) continue;
    int last = first;
    while (priorities.contains({last + 1, priority})) ++last;
    ranges.push_back(last > first ? fmt::format("{}-{}:{}", first, last, priority)
                                  : fmt::format("{}:{}", first, priority));
  }
  return ranges.empty() ? "empty" : join(ranges, " ");
}

int take_dcb_answer(nl_msg* message, void* result) {
  Dcb& dcb = *static_cast<Dcb*>(result);
  nlattr* ieee = nlmsg_find_attr(nlmsg_hdr(message), sizeof(dcbmsg), DCB_ATTR_IEEE);
  if (const nlattr* pfc = child_of(ieee, DCB_ATTR_IEEE_PFC)) dcb.pfc = describe_pfc(pfc);
  if (nlattr* table = child_of(ieee, DCB_ATTR_IEEE_APP_TABLE)) dcb.dscp_map = describe_dscp_map(table);
  return NL_STOP;
}

}  // namespace

// The kernel has queued its answer, or its refusal, by the time that the question is sent.
Dcb read_dcb(const std::string& netdev) {
  const std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket(nl_socket_alloc(), nl_socket_free);
  const std::unique_ptr<nl_msg, void (*)(nl_msg*)> question(nlmsg_alloc_simple(RTM_GETDCB, NLM_F_REQUEST), nlmsg_free);
  dcbmsg header{.dcb_family = AF_UNSPEC, .cmd = DCB_CMD_IEEE_GET};
  Dcb dcb;
  if (!socket || !question || nl_connect(socket.get(), NETLINK_ROUTE) != 0) return dcb;
  nl_socket_disable_auto_ack(socket.get());
  nl_socket_set_nonblocking(socket.get());
  nl_socket_modify_cb(socket.get(), NL_CB_VALID, NL_CB_CUSTOM, take_dcb_answer, &dcb);
  if (nlmsg_append(question.get(), &header, sizeof header, NLMSG_ALIGNTO) == 0 &&
      nla_put_string(question.get(), DCB_ATTR_IFNAME, netdev.c_str()) == 0 &&
      nl_send_auto(socket.get(), question.get()) > 0) {
    nl_recvmsgs_default(socket.get());
  }
  return dcb;
}

}  // namespace rdma_probe::host_settings
