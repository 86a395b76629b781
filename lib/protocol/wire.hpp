#pragma once

#include <optional>
#include <string>

#include "base/codec.hpp"
#include "model/inventory.hpp"
#include "model/measurement.hpp"
#include "model/outcome.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::protocol {

// After the greetings a connection carries frames: 4 bytes of payload length, the type, 4 bytes of task number.
enum class FrameType : std::uint8_t {
  heartbeat,  // either way
  settings,   // to the agent: AgentSettings
  hello,      // from the agent: Hello
  start,      // to the agent: Task
  relay,      // either way: passed to the other end of the task unread
  stop,       // to the agent: the other end of the task has finished
  result,     // from the agent: Outcome
  verdict,    // to the agent: the status that its tasks must end with, or 0 to go on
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

struct Hello {
  std::string step_nodes;  // the host list of the Slurm step, if there is one
  Inventory inventory;
  RDMA_PROBE_FIELDS(step_nodes, inventory)
};

// One end of a Measurement.
struct Task {
  Side side = Side::client;
  Test test = Test::write_bw;
  Transport transport = Transport::rc;
  Purpose purpose = Purpose::measure;
  std::uint32_t nic = 0;
  std::uint32_t address = 0;
  std::uint32_t qps = 1;
  std::uint64_t size_bytes = 0;
  bool shares_core = false;
  RDMA_PROBE_FIELDS(side, test, transport, purpose, nic, address, qps, size_bytes, shares_core)
};

void append_frame(std::string& bytes, FrameType type, std::uint32_t task, std::string_view payload);
// Takes one whole frame off the front, if there is one. Throws DecodeError as soon as the header is wrong.
std::optional<Frame> take_frame(std::string_view& bytes);
// Takes one line off the front, if there is one. Throws DecodeError for one too long to be a greeting.
std::optional<std::string_view> take_line(std::string_view& bytes);
std::optional<Greeting> parse_greeting(std::string_view line);

}  // namespace rdma_probe::protocol
