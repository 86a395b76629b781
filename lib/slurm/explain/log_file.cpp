#include "explain/log_file.hpp"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace rdma_probe::explain {
namespace {

// A block is passed over several times, so it should stay in the processor's cache.
constexpr std::size_t block_bytes = std::size_t{256} << 10;
constexpr std::size_t largest_utf16_bytes = std::size_t{64} << 20;
constexpr Duration pipe_wait = 30s;

// Fills the room unless the file ends.
std::size_t read_block(const Descriptor& file, const Path& path, char* room, std::size_t size) {
  std::size_t filled = 0;
  while (filled < size) {
    if (!wait_for(file.get(), POLLIN, Deadline(pipe_wait)))
      throw UsageError("cannot read {}: nothing arrived for {}", path.string(), format_duration(pipe_wait));
    const ssize_t count = read(file.get(), room + filled, size - filled);
    if (count == 0) break;
    if (count > 0) {
      filled += count;
    } else if (errno == EISDIR) {
      throw UsageError("cannot read {0}: it is a folder; name the logs in it, as in {0}/*", path.string());
    } else if (errno != EINTR && errno != EAGAIN) {
      throw UsageError("cannot read {}: {}", path.string(), errno_text(errno));
    }
  }
  return filled;
}

// A real log can have stray bytes, and long runs of zeros where several nodes wrote to it at once.
void refuse_unless_text(std::string_view start, const Path& path) {
  constexpr std::pair<std::string_view, std::string_view> packers[] = {{"\x1F\x8B", "zcat"},
                                                                       {"\xFD"
                                                                        "7zXZ",
                                                                        "xzcat"},
                                                                       {"\x28\xB5\x2F\xFD", "zstdcat"},
                                                                       {"BZh91AY", "bzcat"}};
  for (const auto& [mark, program] : packers) {
    if (start.starts_with(mark))
      throw UsageError("{} is compressed, not text; use `{} {} | rdma-probe explain -`", path.string(), program,
                       shell_quote(path.string()));
  }
  start = start.substr(0, 8192);
  std::size_t zeros = 0;
  std::size_t strays = 0;
  for (std::size_t i = 0; i < start.size(); ++i) {
    const auto byte = static_cast<unsigned char>(start[i]);
    zeros += byte == 0;
    strays += byte == 0 ? i == 0 || start[i - 1] != 0 : byte < '\a' || (byte > '\r' && byte < ' ' && byte != '\x1B');
  }
  if (strays * 32 > start.size() - zeros && (strays > 1 || zeros == start.size()))
    throw UsageError("{} is a binary file, not text; give the job's output, such as slurm-4711.out", path.string());
}

}  // namespace

std::size_t remove_colours(char* text, std::size_t length) {
  std::size_t kept = 0;
  for (std::string_view rest(text, length); !rest.empty();) {
    const std::size_t plain = std::min(rest.find("\x1B["), rest.size());
    if (text + kept != rest.data()) std::memmove(text + kept, rest.data(), plain);
    kept += plain;
    std::size_t end = std::min(plain + 2, rest.size());
    while (end < rest.size() && rest[end] >= '0' && rest[end] <= '?') ++end;
    if (end < rest.size() && rest[end] >= '@' && rest[end] <= '~') ++end;
    rest.remove_prefix(end);
  }
  return kept;
}

void read_log_blocks(const Path& path, const std::function<void(std::string_view)>& take) {
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw UsageError("cannot read {}: {}", path.string(), errno_text(errno));
  const auto buffer = std::make_unique_for_overwrite<char[]>(block_bytes);
  std::size_t filled = read_block(file, path, buffer.get(), block_bytes);
  const std::string_view start(buffer.get(), filled);
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    std::string text = read_text_file(path, largest_utf16_bytes);
    take({text.data(), remove_colours(text.data(), text.size())});
    return;
  }
  refuse_unless_text(start, path);
  for (std::size_t first = start.starts_with("\xEF\xBB\xBF") ? 3 : 0; filled > 0; first = 0) {
    const std::string_view block(buffer.get(), filled);
    std::size_t whole = filled < block_bytes ? filled : block.rfind('\n') + 1;
    if (whole == 0) whole = block.rfind('\r') + 1;
    if (whole == 0) whole = filled;
    take({buffer.get() + first, remove_colours(buffer.get() + first, whole - first)});
    if (filled < block_bytes) return;
    filled -= whole;
    std::memmove(buffer.get(), buffer.get() + whole, filled);
    filled += read_block(file, path, buffer.get() + filled, block_bytes - filled);
  }
}

}  // namespace rdma_probe::explain
