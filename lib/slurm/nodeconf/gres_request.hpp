#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nodeconf/check.hpp"

namespace rdma_probe::nodeconf {

// What the Gres= of a node's line asks for, of one resource.
struct GresRequest {
  std::string name;
  std::uint64_t count = 0;
  std::vector<std::pair<std::string, std::uint64_t>> types;  // empty where the line gives none
};

// Reads it as Slurm does, which drops what it cannot read; that gives a note.
GresRequest requested_gres(const SlurmLine& node_line, const std::string& name, ConfigCheck& check);
// "4", "2K", "1GB". K and KiB are 1024, KB is 1000, and so on up to P.
std::optional<std::uint64_t> parse_gres_count(std::string_view text);

}  // namespace rdma_probe::nodeconf
