#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::doctor {

struct StackedPlugin {
  bool required = false;
  Path path;  // as written
  std::vector<std::string> arguments;
  std::string place;  // "FILE:LINE"
};

// A line that Slurm does not read as it was meant.
struct IgnoredLine {
  std::string text;
  std::string place;
  std::string fix;
};

struct Plugstack {
  std::vector<StackedPlugin> plugins;
  std::vector<IgnoredLine> ignored;
};

// A plugstack.conf and the files that it includes, in order; empty if it does not exist. It is read as strictly as
// Slurm reads it, since the question is what Slurm will load. Throws UsageError.
Plugstack read_plugstack(const Path& file);

}  // namespace rdma_probe::doctor
