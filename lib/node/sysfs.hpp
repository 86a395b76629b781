#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace rdma_probe::node {

using Problems = std::vector<std::string>;

// A folder of sysfs or procfs, held open so that each attribute costs three system calls and a short look-up.
// An attribute that is there but cannot be read, or makes no sense, is absent and adds a sentence to `problems`.
class SysfsFolder {
 public:
  SysfsFolder(Path path, Problems& problems);

  explicit operator bool() const { return static_cast<bool>(folder_); }
  const Path& path() const { return path_; }
  Problems& problems() const { return *problems_; }
  SysfsFolder child(const std::string& name) const { return {path_ / name, *problems_}; }

  // Trimmed. When absent, the cause is in errno.
  std::optional<std::string> text(const std::string& name) const;
  // For an attribute whose absence is a problem too.
  std::optional<std::string> required_text(const std::string& name) const;
  // Decimal, or hexadecimal after "0x".
  std::optional<long> number(const std::string& name) const;
  void reject(const std::string& name, const std::string& content) const;

 private:
  Path path_;
  Descriptor folder_;
  Problems* problems_;
};

// Where a symbolic link leads, worked out from its text alone; absent if it is not one.
std::optional<Path> link_target(const Path& link);
// What follows the first `separator` on the first line that has `key` before it.
std::optional<std::string> find_field(std::string_view text, std::string_view key, char separator);
// "0-3,8" as numbers; none if it is not such a list.
std::vector<int> parse_cpu_list(std::string_view list);
// The running system's own sysfs, which goes with this process's network interfaces.
bool is_live(const Path& sysroot);

}  // namespace rdma_probe::node
