#include "transport/completion_error.hpp"
#include "transport/connection.hpp"
#include "transport/failure.hpp"

namespace rdma_probe {
namespace {

// SRD changes state as UD does, and refuses RC's attributes.
void start_srd_pair(const Connection& connection, ibv_qp* pair) {
  ibv_qp_attr state{};
  state.port_num = connection.spec.nic.port;
  state.qkey = srd_qkey;
  state.sq_psn = connection.own.first_psn;
  state.rnr_retry = 7;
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

}  // namespace

void connect_srd(Connection& connection, Rendezvous& rendezvous) {
  for (std::uint32_t lane = 0; lane < connection.spec.lanes; ++lane) {
    start_srd_pair(connection, connection.queues.add([&](ibv_qp_init_attr_ex& attributes) {
      return create_srd_queue_pair(connection.device.context(), attributes);
    }));
  }
  connection.exchange_cards(rendezvous);
  // Both ends need a handle: a target without one for the initiator rejects its reads and writes.
  ibv_ah_attr route = connection.route();
  connection.srd_peer.reset(ibv_create_ah(connection.device.domain(), &route));
  if (connection.srd_peer) return;
  if (errno == ENOMEM) throw Error("{} has no address handle left", connection.device.name());
  const std::string cause = errno_text(errno);
  throw MeasurementError(FailureKind::unreachable, "no path {} ({}); {}", connection.describe(), cause,
                         silent_peer_advice(NicKind::efa));
}

}  // namespace rdma_probe
