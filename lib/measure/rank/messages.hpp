#pragma once

// What the agent and the plugin exchange with rdma-probe-rank. That program has no C++ library, so these are plain
// structs, which are sent as they lie in memory.

#include <sched.h>

#include <array>
#include <cstdint>

namespace rdma_probe::rank {

inline constexpr const char* program_name = "rdma-probe-rank";

// rdma-probe-rank --rank LIBRARY INTERFACE [COMMAND...] is one rank. The first two may be empty, and the job's command
// only helps to find the library. It reads a Request on standard input, writes a Reply on standard output, and so on.
// NCCL's log goes to standard error. It ends after a failure, and at once when standard input is closed.
inline constexpr const char* rank_flag = "--rank";

using UniqueId = std::array<char, 128>;
using Text = std::array<char, 1024>;

enum class Call : std::uint32_t { load, open, make_id, join, all_reduce, all_to_all, leave };

struct Request {
  Call call = Call::load;
  std::int32_t gpu = 0;  // to open
  std::int32_t rank = 0;
  std::int32_t rank_count = 0;
  std::uint64_t size_bytes = 0;  // of the whole array
  std::uint32_t iterations = 0;  // timed, after one that is not
  bool checks = false;
  UniqueId id{};
};

enum class Status : std::uint32_t {
  done,
  unprepared,  // no library, no GPU or no memory
  failed,      // NCCL or the GPU gave an error
};

// A wrapper may print a banner first.
inline constexpr std::array<char, 8> reply_mark{'\0', 'r', 'a', 'n', 'k', '/', '1', '\0'};

struct Reply {
  std::array<char, 8> mark = reply_mark;
  Status status = Status::done;
  std::int32_t version = 0;
  std::int32_t gpu_count = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t wrong_elements = 0;
  double elapsed_s = 0;
  UniqueId id{};
  Text text{};  // why it failed; else the library's path after `load`, and the GPU's PCI address after `open`
};

// rdma-probe-rank --start starts and ends ranks for the agent, which is on a packet socket at its standard input.
inline constexpr const char* start_flag = "--start";
// rdma-probe-rank --hold AGENT,GATE,PID [COMMAND...] does the same in the place of a task, and so in its container.
// AGENT and GATE are descriptors. It then reads an int from GATE, which its child PID writes, and ends with that status
// or becomes the command.
inline constexpr const char* hold_flag = "--hold";
inline constexpr int start_the_command = -1;

inline constexpr int most_ranks = 128;
// Where a rank's wrapper finds the program, whatever it mounts.
inline constexpr int program_descriptor = 3;

// It ends the slot's rank, if there is one. With words it then starts another, on two descriptors that come with the
// packet: the rank's input and output, and its log. The answer is an int: how the earlier rank ended, as from waitpid.
struct StartRequest {
  std::int32_t slot = 0;
  cpu_set_t cpus{};
  std::array<char, 16384> words{};  // each ends with a null
  std::uint32_t word_count = 0;
};
inline constexpr int still_runs = -1;

}  // namespace rdma_probe::rank
