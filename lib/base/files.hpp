#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rdma_probe {
inline namespace base {

using Path = std::filesystem::path;

// The bytes of a file or pipe. Throws UsageError, naming it, when it is unreadable, too large or silent for 30 s.
std::string read_file(const Path& path, std::size_t max_bytes);
// A file that a person wrote or brought: UTF-8 with LF line ends, whatever mark, UTF-16 form or line ends it had.
std::string read_text_file(const Path& path, std::size_t max_bytes);
// The same for bytes that are already read. `path` is for messages.
std::string clean_text(std::string text, const Path& path);
// A small sysfs or procfs file, trimmed. Absent when it cannot be read, with the cause left in errno.
std::optional<std::string> read_attribute(const Path& path);
// The file of the running program.
inline Path own_program_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

// The names in a folder in natural order; none when it cannot be read.
std::vector<std::string> list_folder(const Path& folder);

struct WriteOptions {
  std::optional<mode_t> mode;  // by default that of the file being replaced, or 0666 less the umask
  bool durable = true;         // flush to the disk before the rename
  // Called after every few MiB, so that the caller can give back the pages of mapped content.
  std::function<void()> after_piece;
};
// Readers see the old content or the new, never a part.
void write_file_atomically(const Path& path, std::string_view content, const WriteOptions& options = {});

}  // namespace base
}  // namespace rdma_probe
