#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "explain/patterns.hpp"

namespace rdma_probe::explain {

using Number = std::optional<std::int64_t>;

// A place in a log that fits a pattern. Its text lasts only as long as the log's.
struct Message {
  const Pattern* pattern = nullptr;
  std::string_view quote;   // its line, or the part around it of a very long one
  bool opens_line = false;  // nothing but the prefixes of its writer comes before it
  bool in_default_group = true;
  // Of the process that it is about, from its own fields or else from the prefixes of its line.
  Number rank, task, pid;
  std::string_view host;
  Number local_rank, world, status, signal_number, enqueued, completed, peer_lid;
  std::string_view type, signal, hosts, tasks, device, address, aliases, peer, peer_gid;
};

// Calls `take` for each line that has messages, with the line's place in the text.
void find_messages(std::string_view text, const std::function<void(std::size_t, std::vector<Message>&)>& take);

}  // namespace rdma_probe::explain
