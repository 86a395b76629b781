#include "transport/queues.hpp"

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace rdma_probe::transport {
namespace {

constexpr std::uint32_t min_receive_depth = 16;
constexpr std::uint32_t default_latency_inline_bytes = 220;
// Small messages need a deep queue to cover the round trip.
constexpr std::uint64_t small_message_bytes = 4096;

// These two are the depths before any limit of the device.
std::uint32_t wanted_send_depth(const LinkSpec& spec) {
  if (spec.reach_only || is_latency(spec.test)) return 32;
  return spec.settings.tx_depth.value_or(spec.size_bytes <= small_message_bytes ? 512 : 128);
}

std::uint32_t wanted_receive_depth(const LinkSpec& spec) {
  if (spec.reach_only || verb_of(spec.test) != Verb::send || is_latency(spec.test)) return 2 * min_receive_depth;
  return std::max(spec.settings.rx_depth.value_or(std::max(512U, 2 * wanted_send_depth(spec))), min_receive_depth);
}

bool wants_inline(const LinkSpec& spec) {
  const Verb verb = verb_of(spec.test);
  const std::uint32_t limit =
      spec.settings.inline_bytes.value_or(is_latency(spec.test) ? default_latency_inline_bytes : 0);
  return (verb == Verb::write || verb == Verb::send) && spec.size_bytes <= limit;
}

std::uint64_t send_operations(const Device& device, Verb verb) {
  std::uint64_t operations = IBV_QP_EX_WITH_SEND;
  if (verb == Verb::write) operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (verb == Verb::read || (verb == Verb::write && !device.efa())) operations |= IBV_QP_EX_WITH_RDMA_READ;
  if (verb == Verb::atomic) operations |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
  return operations;
}

}  // namespace

Queues::Queues(const Device& device, const LinkSpec& spec, bool host_memory) : device_(device), spec_(spec) {
  const auto& efa = device.efa();
  const auto most = static_cast<std::uint32_t>(device.limits().max_qp_wr);
  const std::uint32_t most_sends = std::max(efa ? efa->max_send_requests : most, signal_reserve + 1);
  shape_.send_depth = std::min(wanted_send_depth(spec), most_sends - signal_reserve);
  shape_.receive_depth = std::min(wanted_receive_depth(spec), efa ? efa->max_receive_requests : most);
  // Inline data is copied by the CPU, which must not read GPU memory. EFA inlines only sends.
  shape_.inline_data = host_memory && wants_inline(spec) &&
                       (!efa || (verb_of(spec.test) == Verb::send && spec.size_bytes <= efa->inline_bytes));
  shape_.extended = efa || (spec.settings.post_api == PostApi::automatic && device.batches_extended_requests());
  if (spec.settings.completion == Completion::event && !spec.reach_only) {
    channel_.reset(ibv_create_comp_channel(device.context()));
    if (!channel_) throw_errno("{} offers no completion events (use --completion poll)", device.name());
    set_nonblocking(channel_->fd);
  }
  while (!completions_) {
    const std::int64_t entries = std::int64_t{spec.lanes} * (shape_.send_depth + signal_reserve + shape_.receive_depth);
    errno = EINVAL;
    if (entries <= device.limits().max_cqe) {
      completions_.reset(ibv_create_cq(device.context(), static_cast<int>(entries), nullptr, channel_.get(), 0));
    }
    if (!completions_ && channel_ && errno == EOPNOTSUPP) {
      throw Error("{} offers no completion events; use --completion poll", device.name());
    }
    if (!completions_ && !halve_depths()) {
      throw Error("cannot create a completion queue on {}: {}", device.name(), explain_resource_error(errno));
    }
  }
}

bool Queues::halve_depths() {
  if (shape_.send_depth == 1 && shape_.receive_depth <= min_receive_depth) return false;
  shape_.send_depth = std::max(shape_.send_depth / 2, 1U);
  shape_.receive_depth = std::min(shape_.receive_depth, std::max(shape_.receive_depth / 2, min_receive_depth));
  return true;
}

ibv_qp* Queues::try_shape(const QueueShape& shape, const Create& create) const {
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.cap = {.max_send_wr = shape.send_depth + signal_reserve,
                    .max_recv_wr = shape.receive_depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = shape.inline_data ? static_cast<std::uint32_t>(spec_.size_bytes) : 0};
  attributes.qp_type = IBV_QPT_RC;
  attributes.pd = device_.domain();
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD | (shape.extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
  attributes.send_ops_flags = shape.extended ? send_operations(device_, verb_of(spec_.test)) : 0;
  return create(attributes);
}

ibv_qp* Queues::step_down(const Create& create) {
  do {
    for (const bool inline_data : {shape_.inline_data, false}) {
      for (const bool extended : {shape_.extended, device_.efa().has_value()}) {
        const QueueShape shape{shape_.send_depth, shape_.receive_depth, inline_data, extended};
        if (ibv_qp* pair = try_shape(shape, create)) {
          shape_ = shape;
          return pair;
        }
      }
    }
  } while (halve_depths());
  return nullptr;
}

ibv_qp* Queues::add(const Create& create) {
  Owned<ibv_qp> pair(pairs_.empty() ? step_down(create) : try_shape(shape_, create));
  if (!pair) throw Error("cannot create a queue pair on {}: {}", device_.name(), explain_resource_error(errno));
  if (pairs_.empty() && !spec_.reach_only) {
    if (shape_.send_depth < wanted_send_depth(spec_) && !is_latency(spec_.test)) {
      spec_.notes.push_back(fmt::format("tx-depth was lowered to {} for {}", shape_.send_depth, device_.name()));
    }
    if (spec_.settings.inline_bytes && wants_inline(spec_) && !shape_.inline_data) {
      spec_.notes.push_back(fmt::format("{} cannot send these {} B inline", device_.name(), spec_.size_bytes));
    }
  }
  return pairs_.emplace_back(std::move(pair)).get();
}

}  // namespace rdma_probe::transport
