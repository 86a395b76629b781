#include "commands/doctor/plugstack.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "commands/doctor/paths.hpp"

namespace rdma_probe::commands {
namespace {

constexpr std::size_t max_plugstack_bytes = 1 << 20;
constexpr int max_plugstack_files = 256;

void append_plugins(const Path& file, std::vector<StackedPlugin>& plugins, int& files_read) {
  if (++files_read > max_plugstack_files) throw UsageError("{} is part of a loop of includes", file.string());
  const std::string text = read_text_file(file, max_plugstack_bytes);
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const auto words = split(line.substr(0, line.find('#')), " \t");
    if (words.size() < 2) continue;
    const std::string keyword = to_lower(words[0]);
    if (keyword == "include") {
      for (const Path& included : matching_paths(file.parent_path() / words[1]))
        append_plugins(included, plugins, files_read);
    } else {
      plugins.push_back({keyword == "required", words[1], fmt::format("{}:{}", file.string(), number)});
    }
  }
}

}  // namespace

std::vector<StackedPlugin> read_plugstack(const Path& file) {
  std::vector<StackedPlugin> plugins;
  int files_read = 0;
  std::error_code unknown;
  if (exists(file, unknown) || unknown) append_plugins(file, plugins, files_read);
  return plugins;
}

}  // namespace rdma_probe::commands
