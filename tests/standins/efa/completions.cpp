// Completion queues and their event channels.

#include <sys/eventfd.h>
#include <unistd.h>

#include <bit>

#include "objects.hpp"

namespace efa_standin {

void CompletionQueue::add(const ibv_wc& completion) {
  if (ready.size() == static_cast<std::size_t>(cqe)) {
    refuse(EOVERFLOW, "a completion queue overflowed");
    return;
  }
  ready.push_back(completion);
  looks_empty = false;
  filled.notify_one();
  if (!armed) return;
  armed = false;
  static_cast<Channel*>(channel)->events.push_back(this);
  eventfd_write(channel->fd, 1);
}

int poll_completions(ibv_cq* queue, int most, ibv_wc* completions) {
  auto& own = *static_cast<CompletionQueue*>(queue);
  if (own.looks_empty && ++own.empty_polls % 8 != 0) return 0;
  std::unique_lock lock(host().mutex);
  // Callers spin, perhaps a thousand at once, and the device's threads need their cores.
  if (own.ready.empty()) own.filled.wait_for(lock, std::chrono::microseconds(200 + 100 * host().pairs.size()));
  int count = 0;
  for (; count < most && !own.ready.empty(); own.ready.pop_front()) {
    const ibv_wc& completion = own.ready.front();
    const auto pair = host().pairs.find(completion.qp_num);
    if (pair == host().pairs.end()) return -refuse(EINVAL, "a completion of a destroyed queue pair was polled");
    --((completion.opcode & IBV_WC_RECV) != 0 ? pair->second.receives_taken : pair->second.sends_taken);
    completions[count++] = completion;
  }
  own.looks_empty = own.ready.empty();
  return count;
}

int arm_completions(ibv_cq* queue, int solicited_only) {
  if (solicited_only != 0 || queue->channel == nullptr) return refuse(EOPNOTSUPP, "an event that cannot be raised");
  const std::lock_guard lock(host().mutex);
  static_cast<CompletionQueue*>(queue)->armed = true;
  return 0;
}

}  // namespace efa_standin

using namespace efa_standin;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return new Channel{{context, eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC), 0}, {}};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  if (channel->refcnt > 0) return refuse(EBUSY, "a channel is destroyed before its completion queue");
  close(channel->fd);
  delete static_cast<Channel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* user_data, ibv_comp_channel* channel, int /*vector*/) {
  if (entries < 1 || entries > max_completions) return refuse_object(EINVAL, "a completion queue above max_cqe");
  // No capability bit tells the caller beforehand, so this is no mistake of theirs.
  if (channel != nullptr && !device_of(context).traits.events) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  auto* queue = new CompletionQueue{};
  queue->context = context;
  queue->cq_context = user_data;
  queue->channel = channel;
  queue->cqe = static_cast<int>(std::bit_ceil(static_cast<unsigned>(entries)));
  if (channel != nullptr) ++channel->refcnt;
  return queue;
}

int ibv_destroy_cq(ibv_cq* queue) {
  const std::lock_guard lock(host().mutex);
  for (const auto& entry : host().pairs) {
    const ibv_qp& pair = entry.second.qp_base;
    if (pair.send_cq == queue || pair.recv_cq == queue) return refuse(EBUSY, "a completion queue is still in use");
  }
  auto* own = static_cast<CompletionQueue*>(queue);
  if (own->unacknowledged_events > 0) return refuse(EBUSY, "an unacknowledged event would block for ever");
  if (queue->channel != nullptr) --queue->channel->refcnt;
  delete own;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** user_data) {
  eventfd_t one = 0;
  if (eventfd_read(channel->fd, &one) != 0) return -1;
  const std::lock_guard lock(host().mutex);
  auto& events = static_cast<Channel*>(channel)->events;
  *queue = events.front();
  events.pop_front();
  *user_data = (*queue)->cq_context;
  ++static_cast<CompletionQueue*>(*queue)->unacknowledged_events;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  static_cast<CompletionQueue*>(queue)->unacknowledged_events -= count;
}
