#include "watch/nccl_status.hpp"

#include <algorithm>
#include <map>

#include "base/json.hpp"

namespace rdma_probe::watch {
namespace {

// A message to the coordinator holds them easily.
constexpr std::size_t most_awaited = 8192;

using RankKey = std::tuple<std::string, std::optional<std::uint32_t>, std::uint32_t>;  // address, process and GPU

// Takes the communicators from the largest to the smallest.
class RankTally {
 public:
  struct Entry {
    AwaitedRank rank;
    bool silent = false;
    bool ahead = false;
    std::size_t times_last = 0;
  };
  using Counts = std::vector<std::pair<Entry*, std::uint64_t>>;

  Entry& entry(const RankKey& key, std::optional<std::uint32_t> rank) {
    Entry& found = entries_[key];
    if (!found.rank.rank) found.rank = {.rank = rank, .address = std::get<0>(key), .pid = std::get<1>(key)};
    return found;
  }

  // Of one kind of collective in one communicator. A rank without an entry stands for those that are not named.
  void add_counts(const Counts& counts) {
    if (counts.empty()) return;
    const auto [least, most] = std::ranges::minmax(counts, {}, &Counts::value_type::second);
    for (const auto& [rank, count] : counts) {
      status.count_sum += count;
      if (rank == nullptr || least.second == most.second) continue;
      rank->ahead |= count > least.second;
      rank->times_last += count == least.second ? 1 : 0;
    }
    status.waits |= least.second != most.second;
  }

  // A rank may be behind in one communicator because it waits in another. Where the answer does not name all that
  // wait, the cause is taken to be behind in the most.
  NcclStatus conclude(bool names_all) {
    std::size_t most_times = 1;
    bool any_silent = false;
    for (const auto& [key, each] : entries_) {
      any_silent |= each.silent;
      if (!names_all && !each.ahead) most_times = std::max(most_times, each.times_last);
    }
    for (auto& [key, each] : entries_) {
      each.rank.state = any_silent ? RankState::silent : RankState::behind;
      if (any_silent ? each.silent : !each.ahead && each.times_last >= most_times) status.awaited.push_back(each.rank);
    }
    std::ranges::stable_sort(status.awaited, {}, &AwaitedRank::rank);
    status.awaited.resize(std::min(status.awaited.size(), most_awaited));
    status.waits |= any_silent;
    return std::move(status);
  }

  NcclStatus status;

 private:
  std::map<RankKey, Entry> entries_;
};

std::optional<std::string_view> word_after(std::string_view line, std::string_view mark) {
  const std::size_t at = line.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  line.remove_prefix(at + mark.size());
  return line.substr(0, line.find_first_of(" ,"));
}

template <class Number = std::uint32_t>
std::optional<Number> number_after(std::string_view line, std::string_view mark) {
  return parse_number<Number>(word_after(line, mark).value_or(""));
}

class TextReader {
 public:
  NcclStatus read(std::string_view text) {
    for (const std::string& line : split(text, "\n")) take(line);
    end_counts();
    // Before 2.26 the silent ranks and their processes are listed apart, and so match only if there is one of each.
    for (const RankKey& process : silent_processes_) {
      if (!names_silent_ranks_)
        tally_.entry(process, silent_processes_.size() == 1 ? lone_silent_rank_ : std::nullopt).silent = true;
    }
    return tally_.conclude(false);
  }

 private:
  void take(std::string_view line) {
    const RankKey key{word_after(line, " on node ").value_or(""), number_after(line, "rocess "),
                      number_after(line, "GPU ").value_or(0)};
    if (line == "Warnings") tally_.status.answered = true;
    if (line.starts_with('#') || line.starts_with("Communicator ranks have")) {
      end_counts();
      in_counts_ = line.ends_with("operation counts");
      in_incomplete_ = line.ends_with("INCOMPLETE");
      tally_.status.has_errors |= line.ends_with("ERROR");
    } else if (line.starts_with("Process ")) {
      silent_processes_.push_back(key);
    } else if (line.starts_with("The missing rank: ")) {
      if (!lone_silent_rank_) lone_silent_rank_ = number_after(line, ": ");
    } else if (in_counts_ && line.find(" launched ") != std::string_view::npos) {
      count_ = number_after<std::uint64_t>(line, "up to operation ").value_or(0);
      counts_.emplace_back(nullptr, count_);
    }
    if (!line.starts_with("Rank ") || std::get<0>(key).empty() || !(in_counts_ || in_incomplete_)) return;
    RankTally::Entry& rank = tally_.entry(key, number_after(line, "Rank "));
    if (in_counts_) counts_.emplace_back(&rank, count_);
    if (in_incomplete_) rank.silent = names_silent_ranks_ = true;
  }

  void end_counts() { tally_.add_counts(std::exchange(counts_, {})); }

  RankTally tally_;
  RankTally::Counts counts_;
  std::uint64_t count_ = 0;  // of the group whose ranks follow
  std::vector<RankKey> silent_processes_;
  std::optional<std::uint32_t> lone_silent_rank_;
  bool names_silent_ranks_ = false;
  bool in_counts_ = false;
  bool in_incomplete_ = false;
};

struct ListedState {
  bool unresponsive = false;
  int async_error = 0;
  RDMA_PROBE_FIELDS(unresponsive, async_error)
};

struct ListedRank {
  std::uint32_t rank = 0;
  std::string host;
  std::int64_t pid = -1;
  int cuda_dev = 0;
  ListedState status;
  std::map<std::string, std::uint64_t> collective_counts;
  RDMA_PROBE_FIELDS(rank, host, pid, cuda_dev, status, collective_counts)
};

struct ListedCommunicator {
  std::uint32_t size = 0;
  std::vector<ListedRank> ranks;
  std::vector<ListedRank> missing_ranks;
  RDMA_PROBE_FIELDS(size, ranks, missing_ranks)
};

struct Listing {
  std::vector<ListedCommunicator> communicators;
  RDMA_PROBE_FIELDS(communicators)
};

NcclStatus read_listing(Listing listing) {
  constexpr int in_progress = 7;
  RankTally tally;
  const auto entry_of = [&](const ListedRank& rank) -> RankTally::Entry& {
    return tally.entry(
        {rank.host, rank.pid >= 0 ? std::optional<std::uint32_t>(rank.pid) : std::nullopt, rank.cuda_dev}, rank.rank);
  };
  std::ranges::stable_sort(listing.communicators, std::greater<>(), &ListedCommunicator::size);
  for (const ListedCommunicator& communicator : listing.communicators) {
    std::map<std::string_view, RankTally::Counts> by_collective;
    for (const ListedRank& rank : communicator.ranks) {
      RankTally::Entry& entry = entry_of(rank);
      tally.status.has_errors |= rank.status.async_error != 0 && rank.status.async_error != in_progress;
      for (const auto& [name, count] : rank.collective_counts) by_collective[name].emplace_back(&entry, count);
    }
    for (const auto& [name, counts] : by_collective) tally.add_counts(counts);
    // The others have only left this communicator.
    for (const ListedRank& rank : communicator.missing_ranks) entry_of(rank).silent |= rank.status.unresponsive;
  }
  tally.status.answered = true;
  return tally.conclude(true);
}

}  // namespace

NcclStatus read_nccl_status(std::string_view answer) {
  const std::size_t brace = answer.find('{');
  if (brace == std::string_view::npos) return TextReader().read(answer);
  try {
    return read_listing(from_json_text<Listing>(answer.substr(brace), "NCCL's status"));
  } catch (const UsageError&) {
    return {};
  }
}

}  // namespace rdma_probe::watch
