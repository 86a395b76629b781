#include <dlfcn.h>

#include <bit>
#include <random>

#include "node/partitions.hpp"
#include "transport/completion_error.hpp"
#include "transport/connection.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::transport {
namespace {

// Both ends make the same choice, though the key may have another index at each.
int partition_index(const Connection& connection) {
  const node::PartitionKeys& ours = connection.own.partition_keys;
  const node::PartitionKeys& theirs = connection.peer.partition_keys;
  if (ours.empty() || theirs.empty()) return connection.spec.settings.pkey_index.value_or(0);
  const bool serves = connection.spec.side == Side::server;
  if (const auto shared = serves ? node::choose_partition(ours, theirs) : node::choose_partition(theirs, ours)) {
    return (serves ? shared->server : shared->client).index;
  }
  throw MeasurementError(
      FailureKind::unreachable,
      "no partition joins {} with {} to {} with {}; one end must be a full member of a partition that "
      "both are in; check the subnet manager's partitions, and pkey-index or NCCL_IB_PKEY",
      connection.own.label, node::describe_partition_keys(ours), connection.peer.label,
      node::describe_partition_keys(theirs));
}

void rc_to_init(const Connection& connection, ibv_qp* pair) {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_INIT;
  state.pkey_index = partition_index(connection);
  state.port_num = connection.spec.nic.port;
  state.qp_access_flags = connection.device.remote_access();
  const int code = ibv_modify_qp(pair, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  if (code == 0) return;
  throw Error("{} refuses a queue pair with pkey-index {}: {}", connection.device.name(), state.pkey_index,
              errno_text(code));
}

// Each label under 2^14 gives another UDP source port. With 0 the port would follow from the queue pairs' numbers.
std::vector<std::uint16_t> choose_flow_labels(const LinkSpec& spec) {
  constexpr unsigned label_count = (1U << 14) - 1;
  if (spec.flows == nullptr || spec.side != Side::client || spec.address.type != AddressType::roce_v2) return {};
  std::vector<std::uint16_t> labels = spec.flows->labels;
  labels.resize(std::min<std::size_t>(labels.size(), spec.lanes));
  std::minstd_rand random(Clock::now().time_since_epoch().count());
  while (labels.size() < spec.lanes) {
    const auto label = static_cast<std::uint16_t>(1 + random() % label_count);
    if (std::find(labels.begin(), labels.end(), label) == labels.end()) labels.push_back(label);
  }
  return labels;
}

// Looked up at run time, because rdma-core has had these only since release 31.
bool call_with_ece(const char* function, ibv_qp* pair, Ece& ece) {
  auto* const call = reinterpret_cast<int (*)(ibv_qp*, Ece*)>(dlsym(RTLD_DEFAULT, function));
  return call != nullptr && call(pair, &ece) == 0;
}

// Only mlx5 has any. They can spray packets over all paths, which a sweep must not, and a reach check needs none.
std::optional<Ece> offered_ece(const Connection& connection) {
  const LinkSpec& spec = connection.spec;
  Ece ece;
  const bool offers = spec.settings.ece && !spec.reach_only && spec.nic.driver == "mlx5_core" &&
                      call_with_ece("ibv_query_ece", connection.queues.pairs().front().get(), ece) && ece.options != 0;
  return offers ? std::optional(ece) : std::nullopt;
}

// On RoCE this step looks up the peer's MAC address, so it is where a dead link often shows first.
void rc_to_ready_to_receive(const Connection& connection, ibv_qp* pair, std::uint32_t peer_pair,
                            std::uint16_t flow_label) {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RTR;
  state.path_mtu = static_cast<ibv_mtu>(std::countr_zero(static_cast<unsigned>(connection.mtu_bytes) / 128));
  state.dest_qp_num = peer_pair;
  state.rq_psn = connection.peer.first_psn;
  state.max_dest_rd_atomic = connection.own.responder_reads;
  state.min_rnr_timer = 12;
  state.ah_attr = connection.route();
  state.ah_attr.grh.flow_label = flow_label;
  const int code = ibv_modify_qp(pair, &state,
                                 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (code == 0) return;
  if (!means_no_path(code)) {
    throw Error("{} refuses to connect a queue pair {}: {}; check gid-index, mtu and sl, and see the kernel log",
                connection.device.name(), connection.describe(), explain_resource_error(code));
  }
  throw MeasurementError(FailureKind::unreachable, "no path {} ({}); {}", connection.describe(), errno_text(code),
                         silent_peer_advice(connection.spec.nic.kind));
}

void rc_to_ready_to_send(const Connection& connection, ibv_qp* pair) {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RTS;
  state.timeout = ack_timeout_exponent(connection.spec.patience);
  state.retry_cnt = rc_retries;
  state.rnr_retry = 7;
  state.sq_psn = connection.own.first_psn;
  state.max_rd_atomic = connection.initiator_reads(connection.peer.responder_reads);
  const int code = ibv_modify_qp(
      pair, &state,
      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  if (code != 0) throw Error("{} refuses to start a queue pair: {}", connection.device.name(), errno_text(code));
}

}  // namespace

void connect_rc(Connection& connection, Rendezvous& rendezvous) {
  for (std::uint32_t lane = 0; lane < connection.spec.lanes; ++lane) {
    connection.queues.add(
        [&](ibv_qp_init_attr_ex& attributes) { return ibv_create_qp_ex(connection.device.context(), &attributes); });
  }
  connection.own.flow_labels = choose_flow_labels(connection.spec);
  connection.own.ece = offered_ece(connection);
  connection.exchange_qp_info(rendezvous);
  std::vector<std::uint16_t> labels =
      (connection.spec.side == Side::client ? connection.own : connection.peer).flow_labels;
  if (connection.spec.flows != nullptr) *connection.spec.flows = {labels};
  labels.resize(connection.spec.lanes);
  if (connection.mtu_bytes < connection.spec.settings.mtu_bytes.value_or(0)) {
    connection.spec.notes.push_back(fmt::format("mtu was lowered to the ports' {}", connection.mtu_bytes));
  }
  // The server's card cuts the client's offer down to what it can do, and the client takes that.
  const bool serves = connection.spec.side == Side::server;
  std::optional<Ece> ece = connection.own.ece ? connection.peer.ece : std::nullopt;
  if (ece && !serves) ece = rendezvous.receive<Ece>();
  for (std::uint32_t lane = 0; lane < connection.spec.lanes; ++lane) {
    ibv_qp* pair = connection.queues.pairs()[lane].get();
    rc_to_init(connection, pair);
    if (ece) call_with_ece("ibv_set_ece", pair, *ece);
    rc_to_ready_to_receive(connection, pair, connection.peer.queue_pairs[lane], labels[lane]);
    rc_to_ready_to_send(connection, pair);
  }
  if (!ece || !serves) return;
  if (!call_with_ece("ibv_query_ece", connection.queues.pairs().front().get(), *ece)) ece->options = 0;
  rendezvous.send(*ece);
}

}  // namespace rdma_probe::transport
