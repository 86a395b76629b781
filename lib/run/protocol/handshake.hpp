#pragma once

// What the plugin, the coordinator and the agent agree on before any frame. Header-only: the plugin includes it.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/deadline.hpp"
#include "base/fields.hpp"

namespace rdma_probe::protocol {

// The number after the slash changes whenever a message does.
inline constexpr std::string_view wire_version = RDMA_PROBE_VERSION "/8";
inline constexpr std::string_view greeting_word = "rdma-probe";

// The SLURM_ prefix gets a variable past --export=NONE. The token is never on a command line.
inline constexpr const char* port_variable = "SLURM_RDMA_PROBE_PORT";
inline constexpr const char* token_variable = "SLURM_RDMA_PROBE_TOKEN";
// The cores of the step on this node, as Slurm numbers them.
inline constexpr const char* cores_variable = "SLURM_RDMA_PROBE_CORES";

enum class Role {
  agent,
  verdict,    // its agent died or froze; it only wants to know whether the command may start
  no_plugin,  // the node ran the step's command, so it lacks the plugin
  contained,  // another plugin moved the task into a container first
  unstarted,  // the plugin is there and could not start the agent
  task,       // one that cannot learn the verdict from its node's first task
  held,       // on a node without the plugin, a shell waits for the verdict; it reads only the lines in the frames
};
RDMA_PROBE_ENUM_NAMES(Role, "agent", "verdict", "no-plugin", "contained", "unstarted", "task", "held")

// The first line on a connection. It is text, and the same in every version, so that a mismatch can be named.
inline std::string greeting_line(std::string_view token, Role role, std::string_view node) {
  return fmt::format("{} {} {} {} {}\n", greeting_word, wire_version, token, name_of(role), node);
}

// The plugin gives the coordinator and the agent a socket at this number.
inline constexpr int plugin_socket = 3;
// Where a task is held in its container to start the ranks of the mode nccl, the agent reaches it at this one.
inline constexpr int held_task_socket = 4;
// From the agent: a sign of life, and that it has reached the coordinator's port. The verdict follows as a line, with
// the status that the node's tasks must end with.
inline constexpr char agent_alive = '.';
inline constexpr char agent_connected = '+';

// Counted in waits of a second rather than by the clock, so that a suspended job does not time out.
inline constexpr int coordinator_silence_limit_s = 60;
// For the coordinator to write its output files, which srun waits for.
inline constexpr Duration longest_output_wait = 5min;

}  // namespace rdma_probe::protocol
