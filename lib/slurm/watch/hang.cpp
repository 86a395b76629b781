#include "watch/hang.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hostlist.hpp"

namespace rdma_probe::watch {
namespace {

// "rank 9 (process 2016 on gpu02) and 7 more".
std::string ranks_in_words(const std::vector<AwaitedRank>& ranks) {
  const AwaitedRank& first = ranks.front();
  std::string text = fmt::format("{} on {}", first.pid ? fmt::format("process {}", *first.pid) : "a process",
                                 first.node.value_or(first.address));
  if (first.rank) text = fmt::format("rank {} ({})", *first.rank, text);
  return ranks.size() > 1 ? fmt::format("{} and {} more", text, ranks.size() - 1) : text;
}

std::string hostlist_of(const std::set<std::string>& nodes) { return fold_hostlist({nodes.begin(), nodes.end()}); }

}  // namespace

std::optional<Hang> explain_hang(const JobSample& sample, const JobNics& nics, const std::vector<Reach>& reach) {
  if (!sample.nccl || !sample.nccl->waits) return std::nullopt;
  Hang hang{.ranks = sample.nccl->awaited};
  const bool silent = sample.nccl->has_silent_ranks();
  const bool is_one_node = sample.nodes.size() == 1 && sample.absent_nodes.empty();
  std::set<std::string> awaited_nodes;
  std::set<std::size_t> bootstrap_nics;
  bool all_placed = true;
  for (AwaitedRank& rank : hang.ranks) {
    const auto owner = nics.owner_of(rank.address);
    if (owner) bootstrap_nics.insert(*owner);
    if (owner || is_one_node) rank.node = owner ? nics.node_of(*owner) : sample.nodes.front().node;
    if (rank.node) awaited_nodes.insert(*rank.node);
    all_placed = all_placed && rank.node;
  }

  // A rank falls behind when any link of its collectives is cut, but falls silent only with one of its own node.
  std::vector<std::size_t> cut;
  std::set<std::string> cut_nodes;
  std::set<std::string> reached_nodes;
  for (std::size_t nic = 0; nic < nics.size(); ++nic) {
    const bool is_bootstrap = bootstrap_nics.contains(nic);
    if (reach[nic].works && !reach[nic].in_doubt && (is_bootstrap || !silent)) reached_nodes.insert(nics.node_of(nic));
    const bool is_cut =
        reach[nic].unreachable || (nics[nic].was_active && !nics[nic].is_active) ||
        (silent && is_bootstrap && (!nics[nic].is_active || (reach[nic].in_doubt && !reach[nic].works)));
    if (!is_cut || (silent && !awaited_nodes.contains(nics.node_of(nic)))) continue;
    cut.push_back(nic);
    cut_nodes.insert(nics.node_of(nic));
  }

  hang.reason = hang.ranks.empty() ? "NCCL's ranks stand still at different counts of collectives"
                                   : fmt::format("the job awaits {}, which {}", ranks_in_words(hang.ranks),
                                                 silent ? "NCCL cannot reach" : "has yet to begin a collective");
  if (!cut.empty()) {
    hang.cause = HangCause::network;
    hang.nodes = hostlist_of(cut_nodes);
    hang.reason += fmt::format("; the link of {} is cut{}", nics.label(cut.front()),
                               cut.size() > 1 ? fmt::format(", or that of {} more", cut.size() - 1) : "");
  } else if (hang.ranks.empty()) {
    hang.reason +=
        "; no single rank is seen to hold them up, so check that all call the same collectives in the same order";
  } else if (!all_placed) {
    hang.reason += "; no watched NIC has that address, so its node may be down";
  } else if (is_one_node || std::ranges::includes(reached_nodes, awaited_nodes)) {
    hang.cause = HangCause::rank_stuck;
    hang.nodes = hostlist_of(awaited_nodes);
    hang.reason += silent ? "; its node can be reached, so the process has stopped or ended"
                          : "; its node can be reached, so the process is stuck or busy elsewhere";
  } else {
    hang.nodes = hostlist_of(awaited_nodes);
    hang.reason += "; no reach check tells whether the process or its link is the cause";
  }
  return hang;
}

}  // namespace rdma_probe::watch
