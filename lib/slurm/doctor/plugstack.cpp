#include "doctor/plugstack.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/paths.hpp"

namespace rdma_probe::doctor {
namespace {

constexpr std::size_t max_plugstack_bytes = 1 << 20;
constexpr int max_plugstack_files = 256;

bool is_keyword(const std::string& word) { return word == "required" || word == "optional" || word == "include"; }

// Slurm splits at blanks and tabs only, so a carriage return stays in the last word.
std::optional<std::string> fix_for(std::string_view line, const std::vector<std::string>& words) {
  if (line.starts_with("\xEF\xBB\xBF")) return "save the file without a byte-order mark";
  if (!is_keyword(words[0])) return "start it with optional, required or include, in lower case";
  if (words.size() < 2) return "add the path";
  if (words.size() == 2 && line.ends_with(words[1] + "\r")) return "save the file with Unix line ends";
  return std::nullopt;
}

void append_plugins(const Path& file, Plugstack& stack, int& files_read) {
  if (++files_read > max_plugstack_files) throw UsageError("{} is part of a loop of includes", file.string());
  const std::string text = read_file(file, max_plugstack_bytes);
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    line = line.substr(0, line.find('#'));
    const auto words = split(line, " \t");
    if (words.empty()) continue;
    const std::string place = fmt::format("{}:{}", file.string(), number);
    if (const auto fix = fix_for(line, words)) {
      stack.ignored.push_back({join(words, " "), place, *fix});
    } else if (words[0] == "include") {
      for (const Path& included : matching_paths(file.parent_path() / words[1]))
        append_plugins(included, stack, files_read);
    } else {
      stack.plugins.push_back({words[0] == "required", words[1], {words.begin() + 2, words.end()}, place});
    }
  }
}

}  // namespace

Plugstack read_plugstack(const Path& file) {
  Plugstack stack;
  int files_read = 0;
  std::error_code unknown;
  if (exists(file, unknown) || unknown) append_plugins(file, stack, files_read);
  return stack;
}

}  // namespace rdma_probe::doctor
