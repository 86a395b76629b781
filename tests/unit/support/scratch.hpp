#pragma once

#include <optional>
#include <string_view>

#include "base/files.hpp"

namespace rdma_probe {

// A temporary folder that is removed with the object.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const Path& path() const { return path_; }
  // Creates the file and the folders above it.
  Path write(const Path& relative, std::string_view content) const;

 private:
  Path path_;
};

Path source_dir();
// A third-party sample from beside the checkout. Where it is absent, says that the test is skipped and why.
std::optional<Path> sample_data(const Path& relative);

}  // namespace rdma_probe
