#include "support/scratch.hpp"

#include <cstdlib>

#include "base/error.hpp"

namespace rdma_probe {

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "rdma-probe-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw_errno("cannot create {}", name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path Scratch::write(const Path& relative, std::string_view content) const {
  Path file = path_ / relative;
  std::filesystem::create_directories(file.parent_path());
  write_file_atomically(file, content, {.durable = false});
  return file;
}

Path source_dir() { return SOURCE_DIR; }

std::optional<Path> sample_data(const Path& relative) {
  Path sample = source_dir().parent_path() / "shared/data" / relative;
  if (std::filesystem::exists(sample)) return sample;
  fmt::print("skipped: the third-party sample {} is absent\n", sample.string());
  return std::nullopt;
}

}  // namespace rdma_probe
