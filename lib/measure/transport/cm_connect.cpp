#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <array>

#include "base/text.hpp"
#include "transport/completion_error.hpp"
#include "transport/connection.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {

void VerbsDeleter::operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
void VerbsDeleter::operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }

namespace {

struct CmInvitation {
  std::string ip;
  std::uint16_t port = 0;
  std::string token;
  std::uint32_t responder_reads = 0;
  RDMA_PROBE_FIELDS(ip, port, token, responder_reads)
};

struct CmEvent {
  rdma_cm_event_type type;
  rdma_cm_id* id;
  std::string private_data;
  std::uint8_t initiator_depth;
};

// A RoCE GID is the interface's address. An InfiniBand GID is not, so there the IPoIB interface gives it.
std::string interface_ip(const LinkSpec& spec) {
  if (spec.nic.kind != NicKind::infiniband) return spec.address.text;
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family || spec.nic.netdev != entry->ifa_name) {
        continue;
      }
      std::array<char, NI_MAXHOST> text{};
      getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
      const std::string ip = text.data();
      return ip.substr(0, ip.find('%'));
    }
  }
  throw Error("{} has no IPoIB address, which rdma-cm needs; configure one, or drop rdma-cm", spec.nic.name);
}

class CmJoiner {
 public:
  CmJoiner(Connection& connection, Rendezvous& rendezvous)
      : connection_(connection), spec_(connection.spec), rendezvous_(rendezvous), ip_(interface_ip(spec_)) {
    connection_.cm_channel.reset(rdma_create_event_channel());
    if (!connection_.cm_channel) throw_errno("cannot use rdma_cm (is rdma_ucm loaded?)");
  }

  void serve() {
    rdma_cm_id* listener = listen();
    const CmInvitation invitation{ip_, ntohs(rdma_get_src_port(listener)), random_hex(16),
                                  connection_.own.responder_reads};
    peer_ = rendezvous_.exchange(invitation);
    for (std::uint32_t established = 0; established < spec_.lanes;) {
      // The client times out first and says why.
      const CmEvent event = next_event(3 * spec_.patience);
      if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        answer(event, invitation.token);
      } else if (event.type == RDMA_CM_EVENT_ESTABLISHED) {
        ++established;
      } else {
        fail(rdma_event_str(event.type));
      }
    }
  }

  void dial() {
    peer_ = rendezvous_.exchange(CmInvitation{.ip = ip_, .responder_reads = connection_.own.responder_reads});
    const int timeout_ms = Deadline(spec_.patience).remaining_ms();
    for (std::uint32_t lane = 0; lane < spec_.lanes; ++lane) {
      rdma_cm_id* id = create_id();
      SocketAddress source(ip_, 0, netdev());
      SocketAddress target(peer_.ip, peer_.port, netdev());
      step(rdma_resolve_addr(id, source.get(), target.get(), timeout_ms), RDMA_CM_EVENT_ADDR_RESOLVED);
      step(rdma_resolve_route(id, timeout_ms), RDMA_CM_EVENT_ROUTE_RESOLVED);
      add_pair(id);
      rdma_conn_param parameters = connection_parameters();
      parameters.private_data = peer_.token.data();
      parameters.private_data_len = static_cast<std::uint8_t>(peer_.token.size());
      step(rdma_connect(id, &parameters), RDMA_CM_EVENT_ESTABLISHED);
    }
  }

 private:
  const std::string& netdev() const { return spec_.address.netdev.empty() ? spec_.nic.netdev : spec_.address.netdev; }

  [[noreturn]] void fail(std::string_view cause) const {
    throw MeasurementError(FailureKind::unreachable, "rdma_cm made no connection from {} to {} ({}); {}", ip_, peer_.ip,
                           cause, silent_peer_advice(spec_.nic.kind));
  }

  [[noreturn]] void fail_call(int code) const {
    if (means_no_path(code)) fail(errno_text(code));
    throw Error("rdma_cm cannot use {} on {}: {}", ip_, spec_.nic.name, explain_resource_error(code));
  }

  rdma_cm_id* create_id() {
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(connection_.cm_channel.get(), &id, nullptr, RDMA_PS_TCP) != 0)
      throw_errno("rdma_create_id failed");
    connection_.cm_ids.emplace_back(id);
    auto traffic_class = static_cast<std::uint8_t>(spec_.traffic_class());
    if (traffic_class != 0) rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, 1);
    return id;
  }

  rdma_cm_id* listen() {
    // Only iWARP's ports are TCP ports, which a firewall sees.
    const PortRange ports = spec_.nic.kind == NicKind::iwarp ? spec_.settings.ports.value_or(PortRange{}) : PortRange{};
    rdma_cm_id* id = create_id();
    for (unsigned port = ports.first; port <= ports.last; ++port) {
      SocketAddress address(ip_, port, netdev());
      if (rdma_bind_addr(id, address.get()) == 0 && rdma_listen(id, static_cast<int>(spec_.lanes)) == 0) return id;
    }
    throw_errno("rdma_cm cannot listen on {}", ip_);
  }

  CmEvent next_event(Duration patience) {
    const Deadline deadline(patience);
    while (!wait_for(connection_.cm_channel->fd, POLLIN, deadline.within(20ms))) {
      rendezvous_.throw_if_peer_ended();
      if (deadline.expired()) fail("no answer");
    }
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(connection_.cm_channel.get(), &event) != 0) fail_call(errno);
    const rdma_conn_param& offer = event->param.conn;
    CmEvent copy{event->event, event->id, "", offer.initiator_depth};
    if (offer.private_data != nullptr) {
      copy.private_data.assign(static_cast<const char*>(offer.private_data), offer.private_data_len);
    }
    rdma_ack_cm_event(event);
    return copy;
  }

  void step(int started, rdma_cm_event_type expected) {
    if (started != 0) fail_call(errno);
    if (const CmEvent event = next_event(spec_.patience); event.type != expected) fail(rdma_event_str(event.type));
  }

  void add_pair(rdma_cm_id* id) {
    if (id->verbs != connection_.device.context()) {
      throw Error("rdma_cm maps {} to {}, not to {}", ip_, ibv_get_device_name(id->verbs->device), spec_.nic.name);
    }
    std::uint8_t exponent = ack_timeout_exponent(spec_.patience);
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, 1);
    connection_.queues.add(
        [id](ibv_qp_init_attr_ex& attributes) { return rdma_create_qp_ex(id, &attributes) == 0 ? id->qp : nullptr; });
  }

  rdma_conn_param connection_parameters() const {
    rdma_conn_param parameters{};
    parameters.initiator_depth = connection_.initiator_reads(peer_.responder_reads);
    parameters.responder_resources = std::min(connection_.own.responder_reads, peer_.responder_reads);
    parameters.retry_count = rc_retries;
    parameters.rnr_retry_count = 7;
    return parameters;
  }

  void answer(const CmEvent& request, const std::string& token) {
    connection_.cm_ids.emplace_back(request.id);
    if (!request.private_data.starts_with(token)) {
      rdma_reject(request.id, nullptr, 0);
      connection_.cm_ids.pop_back();
      return;
    }
    add_pair(request.id);
    rdma_conn_param parameters = connection_parameters();
    parameters.initiator_depth = std::min(parameters.initiator_depth, request.initiator_depth);
    if (rdma_accept(request.id, &parameters) != 0) fail_call(errno);
  }

  Connection& connection_;
  const LinkSpec& spec_;
  Rendezvous& rendezvous_;
  std::string ip_;
  CmInvitation peer_;
};

}  // namespace

void connect_through_cm(Connection& connection, Rendezvous& rendezvous) {
  CmJoiner joiner(connection, rendezvous);
  if (connection.spec.side == Side::server) {
    joiner.serve();
  } else {
    joiner.dial();
  }
  connection.exchange_qp_info(rendezvous);
  ibv_qp_attr state{};
  ibv_qp_init_attr unused{};
  if (ibv_query_qp(connection.queues.pairs().front().get(), &state, IBV_QP_PATH_MTU, &unused) == 0 &&
      state.path_mtu >= IBV_MTU_256) {
    connection.mtu_bytes = mtu_to_bytes(state.path_mtu);
  }
  const LinkSettings& settings = connection.spec.settings;
  if (settings.mtu_bytes || settings.service_level || settings.pkey_index) {
    connection.spec.notes.emplace_back("rdma_cm takes the MTU, service level and partition from the route");
  }
}

}  // namespace rdma_probe::transport
