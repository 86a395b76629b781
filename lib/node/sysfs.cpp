#include "node/sysfs.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "base/error.hpp"

namespace rdma_probe::node {
namespace {

// How drivers say that they have no such value just now.
bool means_no_value(int code) {
  return code == ENOENT || code == ENOTDIR || code == EINVAL || code == ENODATA || code == EOPNOTSUPP ||
         code == ENODEV || code == EAGAIN;
}

std::string cannot_read(const Path& path, int code) {
  return fmt::format("cannot read {}: {}", path.string(), errno_text(code));
}

}  // namespace

SysfsFolder::SysfsFolder(Path path, Problems& problems)
    : path_(std::move(path)), folder_(open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)), problems_(&problems) {
  if (!folder_ && !means_no_value(errno)) problems_->push_back(cannot_read(path_, errno));
}

std::optional<std::string> SysfsFolder::text(const std::string& name) const {
  int code = ENOENT;
  if (folder_) {
    const Descriptor file(openat(folder_.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::array<char, 4096> page;  // sysfs gives a whole attribute at once
    const ssize_t size = file ? read(file.get(), page.data(), page.size()) : -1;
    if (size >= 0) return std::string(trim(std::string_view(page.data(), size)));
    code = errno;
  }
  if (!means_no_value(code)) problems_->push_back(cannot_read(path_ / name, code));
  errno = code;
  return std::nullopt;
}

std::optional<std::string> SysfsFolder::required_text(const std::string& name) const {
  auto content = text(name);
  if (!content && means_no_value(errno)) {
    const int code = errno;
    problems_->push_back(cannot_read(path_ / name, code));
  }
  return content;
}

std::optional<long> SysfsFolder::number(const std::string& name) const {
  const auto content = text(name);
  if (!content) return std::nullopt;
  const auto value =
      content->starts_with("0x") ? parse_number<long>(content->substr(2), 16) : parse_number<long>(*content);
  if (!value) reject(name, *content);
  return value;
}

void SysfsFolder::reject(const std::string& name, const std::string& content) const {
  problems_->push_back(fmt::format("{} holds '{}', which makes no sense there", (path_ / name).string(),
                                   printable(content.substr(0, 60))));
}

std::optional<Path> link_target(const Path& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(link.c_str(), target.data(), target.size());
  if (size <= 0) return std::nullopt;
  return (link.parent_path() / std::string_view(target.data(), size)).lexically_normal();
}

std::optional<std::string> find_field(std::string_view text, std::string_view key, char separator) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const std::size_t at = line.find(separator);
    if (at != std::string_view::npos && trim(line.substr(0, at)) == key) return std::string(trim(line.substr(at + 1)));
  }
  return std::nullopt;
}

std::vector<int> parse_cpu_list(std::string_view list) {
  std::vector<int> numbers;
  for (const std::string& range : split(list, ",")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number<std::uint16_t>(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_number<std::uint16_t>(range.substr(dash + 1));
    if (!first || !last || *last < *first || numbers.size() > UINT16_MAX) return {};
    for (int number = *first; number <= *last; ++number) numbers.push_back(number);
  }
  return numbers;
}

bool is_live(const Path& sysroot) { return sysroot.lexically_normal() == "/"; }

}  // namespace rdma_probe::node
