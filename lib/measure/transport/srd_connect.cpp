#include "base/text.hpp"
#include "transport/completion_error.hpp"
#include "transport/connection.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

// SRD changes state as UD does, and refuses RC's attributes.
void start_srd_pair(const Connection& connection, ibv_qp* pair) {
  ibv_qp_attr state{};
  state.port_num = connection.spec.nic.port;
  state.qkey = srd_qkey;
  state.sq_psn = connection.own.first_psn;
  state.rnr_retry = 7;  // for ever
  const auto enter = [&](ibv_qp_state next, int attributes) {
    state.qp_state = next;
    const int code = ibv_modify_qp(pair, &state, IBV_QP_STATE | attributes);
    if (code != 0) throw Error("{} refuses to start an SRD queue pair: {}", connection.device.name(), errno_text(code));
  };
  const auto& efa = connection.device.efa();
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  enter(IBV_QPS_RTR, 0);
  enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | (efa && efa->rnr_retry ? IBV_QP_RNR_RETRY : 0));
}

// A site's defaults may be meant for its other fabric, so these are no error.
void note_settings_without_effect(const LinkSpec& spec) {
  const LinkSettings& settings = spec.settings;
  std::vector<std::string> names;
  if (settings.mtu_bytes) names.emplace_back("mtu");
  if (settings.service_level.value_or(0) != 0) names.emplace_back("sl");
  if (settings.pkey_index.value_or(0) != 0) names.emplace_back("pkey-index");
  if (settings.outstanding_reads) names.emplace_back("outstanding-reads");
  if (settings.post_api == PostApi::list) names.emplace_back("post-api");
  if (settings.rdma_cm) names.emplace_back("rdma-cm");
  if (!names.empty()) spec.notes.push_back(fmt::format("over SRD these have no effect: {}", join(names, ", ")));
}

}  // namespace

void connect_srd(Connection& connection, Rendezvous& rendezvous) {
  if (!connection.spec.reach_only) note_settings_without_effect(connection.spec);
  for (std::uint32_t lane = 0; lane < connection.spec.lanes; ++lane) {
    start_srd_pair(connection, connection.queues.add([&](ibv_qp_init_attr_ex& attributes) {
      return create_srd_queue_pair(connection.device.context(), attributes);
    }));
  }
  connection.exchange_qp_info(rendezvous);
  // Both ends need a handle: a target without one for the initiator rejects its reads and writes.
  ibv_ah_attr route = connection.route();
  connection.srd_peer.reset(ibv_create_ah(connection.device.domain(), &route));
  if (connection.srd_peer) return;
  // The device answers EINVAL for a GID that it cannot reach. Any other error says nothing about the fabric.
  if (errno != EINVAL) throw_errno("cannot create an address handle on {}", connection.device.name());
  const std::string cause = errno_text(errno);
  throw MeasurementError(FailureKind::unreachable, "no path {} ({}); {}", connection.describe(), cause,
                         silent_peer_advice(NicKind::efa));
}

}  // namespace rdma_probe::transport
