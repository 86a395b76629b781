#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>

#include <memory>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

constexpr Duration file_wait = 30s;
constexpr std::size_t max_attribute_bytes = std::size_t{16} << 20;

std::string utf16_to_utf8(std::string& bytes, const Path& path) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) throw UsageError("{} is UTF-16; save it as UTF-8", path.string());
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) throw UsageError("{} is damaged UTF-16; save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

void unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

}  // namespace

std::string read_file(const Path& path, std::size_t max_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0)
    throw UsageError("cannot read {}: {}", path.string(), errno_text(errno));
  if (S_ISDIR(status.st_mode)) throw UsageError("cannot read {}: it is a folder, and a file is needed", path.string());
  std::string bytes;
  while (std::max<std::size_t>(status.st_size, bytes.size()) <= max_bytes) {
    if (!wait_for(file.get(), POLLIN, Deadline(file_wait))) {
      throw UsageError("cannot read {}: nothing arrived for {}", path.string(), format_duration(file_wait));
    }
    errno = 0;
    if (read_some(file.get(), bytes) != ReadStatus::closed) continue;
    if (errno != 0) throw UsageError("cannot read {}: {}", path.string(), errno_text(errno));
    return bytes;
  }
  throw UsageError("{} is larger than the limit of {}; check that it is the right file", path.string(),
                   format_size(max_bytes));
}

std::string read_text_file(const Path& path, std::size_t max_bytes) {
  return clean_text(read_file(path, max_bytes), path);
}

std::string clean_text(std::string text, const Path& path) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = utf16_to_utf8(text, path);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  unify_line_ends(text);
  return text;
}

std::optional<std::string> read_attribute(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  std::string text;
  errno = 0;
  while (text.size() < max_attribute_bytes && read_some(file.get(), text) == ReadStatus::data) {
  }
  if (errno != 0) return std::nullopt;
  return std::string(trim(text));
}

std::vector<std::string> list_folder(const Path& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end(), natural_less);
  return names;
}

void write_file_atomically(const Path& path, std::string_view content, const WriteOptions& options) {
  const Path temporary = path.parent_path() / fmt::format(".rdma-probe-{}.tmp", random_hex(6));
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, options.mode.value_or(0666)));
  if (!file) throw_errno("cannot write {}", path.string());
  try {
    struct stat old {};
    if (options.mode) {
      fchmod(file.get(), *options.mode);
    } else if (stat(path.c_str(), &old) == 0) {
      fchmod(file.get(), old.st_mode & 0777);
    }
    constexpr std::size_t piece_bytes = std::size_t{8} << 20;
    const Deadline deadline(file_wait);
    for (std::size_t start = 0; start < content.size(); start += piece_bytes) {
      write_all(file.get(), content.substr(start, piece_bytes), deadline);
      if (options.after_piece) options.after_piece();
    }
    if (options.durable && fsync(file.get()) != 0 && errno != EINVAL) throw_errno("flush failed");
    if (rename(temporary.c_str(), path.c_str()) != 0) throw_errno("rename failed");
  } catch (const Error& error) {
    unlink(temporary.c_str());
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

}  // namespace base
}  // namespace rdma_probe
