#pragma once

// How a connection to the coordinator is cut into messages. The plugin has its own copy of this, so it uses only
// `base`.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/codec.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::protocol {

// After the greetings a connection carries frames: 4 bytes of payload length, the type, 4 bytes of task number.
enum class FrameType : std::uint8_t {
  heartbeat,      // either way
  settings,       // to the agent: AgentSettings
  hello,          // from the agent: Hello
  start,          // to the agent: Task
  relay,          // either way: passed to the other end of the task unread
  stop,           // to the agent: the other end of the task has finished
  result,         // from the agent: Outcome
  samples,        // from the agent: Samples of a task's flow
  port_news,      // from the agent: PortNews
  host_settings,  // from the agent, after Hello: some HostSettings
  release,        // to the agent: a task that was held may begin its traffic
  nccl,           // to the agent: NcclOrder; from it: NcclAnswer
  watch,          // to the agent: an order of `rdma-probe watch`; from it: the answer
  suspending,     // from the agent: Slurm is about to stop it
  resumed,        // from the agent, before any further result: it was stopped for a while
  goodbye,        // to the coordinator: whether the node has heard the verdict, or has given up waiting
  verdict,        // to the node: the status that its tasks must end with, or 0 to go on
};

inline constexpr std::size_t max_payload_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_greeting_bytes = 512;

struct Frame {
  FrameType type;
  std::uint32_t task;
  std::string_view payload;
};

struct Greeting {
  std::string version;
  std::string token;
  Role role = Role::agent;
  std::string node;
};

void append_frame(std::string& bytes, FrameType type, std::uint32_t task, std::string_view payload);
// Takes one whole frame off the front, if there is one. Throws DecodeError as soon as the header is wrong.
std::optional<Frame> take_frame(std::string_view& bytes);
// Takes one line off the front, if there is one. Throws DecodeError for one too long to be a greeting.
std::optional<std::string_view> take_line(std::string_view& bytes);
std::optional<Greeting> parse_greeting(std::string_view line);
// Takes the coordinator's greeting off the front, if it is there. Throws unless it is of this version.
bool take_coordinator_greeting(std::string_view& bytes);

}  // namespace rdma_probe::protocol
