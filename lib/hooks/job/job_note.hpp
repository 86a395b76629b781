#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rdma_probe::job {

// What the probe leaves at the end of a job's comment. Nothing else that a user may change follows a job to its next
// attempt and to its epilogs. The user can write anything there, so it is never evidence.
struct JobNote {
  // More than these are a fault of something that they share.
  static constexpr std::size_t most_suspects = 16;

  // Whatever it cannot read stays the user's own text.
  static JobNote parse(std::string_view comment);
  std::string comment() const;
  // Of the names that a node can have, each once, until there are most_suspects.
  void add_suspects(const std::vector<std::string>& nodes);

  std::string users_text;
  std::size_t requeues = 0;
  std::optional<std::size_t> script_node_count;
  std::vector<std::string> suspects;  // the nodes that the patrol should test
};

// Of the job whose epilog this is.
JobNote note_from_environment();

}  // namespace rdma_probe::job
