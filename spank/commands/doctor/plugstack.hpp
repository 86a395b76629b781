#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::commands {

struct StackedPlugin {
  bool required = false;
  Path path;          // as written
  std::string place;  // "FILE:LINE"
};

// The plugins of a plugstack.conf and of the files that it includes, in order; none if it does not exist.
// Throws UsageError.
std::vector<StackedPlugin> read_plugstack(const Path& file);

}  // namespace rdma_probe::commands
