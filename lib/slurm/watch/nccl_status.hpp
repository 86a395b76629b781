#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"

// The answers of NCCL's status port (RAS), since 2.24.
namespace rdma_probe::watch {

// A silent rank does not answer NCCL. One that is behind has not begun a collective that others have.
enum class RankState : std::uint8_t { silent, behind };
RDMA_PROBE_ENUM_NAMES(RankState, "silent", "behind")

struct AwaitedRank {
  std::optional<std::uint32_t> rank;  // in the largest communicator that shows it
  RankState state = RankState::silent;
  std::string address;  // of its bootstrap interface
  std::optional<std::uint32_t> pid;
  std::optional<std::string> node;
  RDMA_PROBE_FIELDS(rank, state, node, address, pid)

  friend bool operator==(const AwaitedRank&, const AwaitedRank&) = default;
};

struct NcclStatus {
  bool answered = false;
  bool has_errors = false;
  bool waits = false;                // some ranks are silent, or their counts of collectives differ
  std::vector<AwaitedRank> awaited;  // the silent ones, or else those that wait for nobody themselves
  std::uint64_t count_sum = 0;       // of the collectives that the answer shows, which changes as the job moves
  RDMA_PROBE_FIELDS(answered, has_errors, waits, awaited, count_sum)

  bool has_silent_ranks() const { return !awaited.empty() && awaited.front().state == RankState::silent; }
};

// The answer to VERBOSE STATUS, as text or as JSON. Text names only the ranks that differ from most others.
NcclStatus read_nccl_status(std::string_view answer);

}  // namespace rdma_probe::watch
