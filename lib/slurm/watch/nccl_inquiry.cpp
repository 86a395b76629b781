#include "watch/nccl_inquiry.hpp"

#include <algorithm>

namespace rdma_probe::watch {

void NcclInquiry::begin() {
  if (nodes_.empty()) return;
  if (nodes_.size() > 3) nodes_ = {nodes_.front(), nodes_[nodes_.size() / 2], nodes_.back()};
  ticket_ = orders_.send(nodes_, {OrderKind::ask_nccl});
}

// A node that is cut off finds all others silent, so the view with the fewest silent ranks counts. Two halves that
// miss each other are both named.
std::optional<NcclStatus> NcclInquiry::finish() {
  if (!ticket_) return std::nullopt;
  const auto is_enough = [&](const Answers& answers) {
    std::size_t views = 0;
    for (const auto& [node, answer] : answers) {
      if (answer.nccl.answered) views += answer.nccl.has_silent_ranks() ? 1 : 2;
    }
    return views >= 2 || orders_.fleet().interrupted();
  };
  const auto silent_count = [](const NcclStatus& view) {
    return view.waits && view.has_silent_ranks() ? view.awaited.size() : 0;
  };
  NcclStatus best;
  for (const auto& [node, answer] : orders_.collect(*ticket_, 2 * status_answer_limit, is_enough)) {
    const NcclStatus& view = answer.nccl;
    if (!view.answered) continue;
    if (!best.answered || silent_count(view) < silent_count(best)) {
      best = view;
    } else if (silent_count(view) == silent_count(best) && silent_count(view) > 0 &&
               std::ranges::count(best.awaited, view.awaited.front()) == 0) {
      best.awaited.insert(best.awaited.end(), view.awaited.begin(), view.awaited.end());
    }
  }
  return best;
}

}  // namespace rdma_probe::watch
