#include "base/config_file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

constexpr std::size_t max_config_bytes = std::size_t{1} << 20;
constexpr int max_config_depth = 32;
constexpr std::size_t max_key_bytes = 256;
using EntriesByLine = std::multimap<std::size_t, ConfigEntry>;

// The place after the TOML string that starts at `at`.
std::size_t end_of_toml_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string triple(3, quote);
  const std::string closing = text.substr(at, 3) == triple ? triple : std::string(1, quote);
  for (at += closing.size(); at < text.size() && text.substr(at, closing.size()) != closing; ++at) {
    if (quote == '"' && text[at] == '\\') ++at;
  }
  at += closing.size();
  // A multi-line string may end in one or two quotes of its own.
  for (int extra = 0; closing == triple && extra < 2 && at < text.size() && text[at] == quote; ++extra) ++at;
  return at;
}

// The parser recurses over the parts of a dotted key without a limit, and would overflow the stack.
void refuse_deep_toml(std::string_view text, const Path& path) {
  int brackets = 0;
  int key_parts = 1;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '[' || c == '{') ++brackets;
    if (c == ']' || c == '}') --brackets;
    if (c == '.') ++key_parts;
    if (c == '\n' || c == '=' || c == ',') key_parts = 1;
    if (std::max(brackets, key_parts) > max_config_depth) {
      throw UsageError("{}:{}: nested more deeply than the limit of {} dotted parts or brackets", path.string(),
                       1 + std::count(text.begin(), text.begin() + at, '\n'), max_config_depth);
    }
    at = c == '"' || c == '\'' ? end_of_toml_string(text, at) : c == '#' ? text.find('\n', at) : at + 1;
  }
}

std::string scalar_text(const toml::node& node, const std::string& place) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  throw UsageError("{}: write a string, a number, true, false or a list of those", place);
}

void collect_entries(const toml::table& table, const std::string& section, const Path& path, EntriesByLine& entries) {
  for (const auto& [key, node] : table) {
    const std::string full_key = section.empty() ? std::string(key.str()) : fmt::format("{}.{}", section, key.str());
    const std::size_t line = node.source().begin.line;
    if (full_key.size() > max_key_bytes) {
      throw UsageError("{}:{}: a key, with its table's name, is longer than the limit of {} bytes", path.string(), line,
                       max_key_bytes);
    }
    if (const auto* inner = node.as_table()) {
      collect_entries(*inner, to_lower(full_key), path, entries);
      continue;
    }
    ConfigEntry entry{.section = section, .key = std::string(key.str())};
    entry.place = fmt::format("{}:{}: {}", path.string(), line, printable(full_key));
    if (const auto* array = node.as_array()) {
      for (const toml::node& item : *array) entry.items.push_back(scalar_text(item, entry.place));
    } else {
      entry.items.push_back(scalar_text(node, entry.place));
    }
    entry.value = join(entry.items, ",");
    entries.emplace(line, std::move(entry));
  }
}

std::vector<ConfigEntry> salvage_top_level(const Path& path) {
  std::vector<ConfigEntry> entries;
  for (const std::string& line : split(read_attribute(path).value_or(""), "\r\n")) {
    if (line.starts_with('[')) break;
    const auto words = split(line, "=\"'");
    if (words.size() >= 2) entries.push_back({.key = words[0], .value = words[1], .items = {words[1]}});
  }
  return entries;
}

}  // namespace

std::string ConfigEntry::name() const {
  std::string plain = to_lower(key);
  std::replace(plain.begin(), plain.end(), '-', '_');
  return plain;
}

Path config_path() {
  if (const auto named = environment_value("RDMA_PROBE_CONFIG")) return *named;
  if (const auto slurm_conf = environment_value("SLURM_CONF")) {
    Path beside = Path(*slurm_conf).parent_path() / "rdma-probe.toml";
    std::error_code ignored;
    if (std::filesystem::exists(beside, ignored)) return beside;
  }
  return "/etc/slurm/rdma-probe.toml";
}

std::vector<ConfigEntry> read_config(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored) && environment_value("RDMA_PROBE_CONFIG") != path.string()) return {};
  const std::string text = read_text_file(path, max_config_bytes);
  refuse_deep_toml(text, path);
  EntriesByLine by_line;
  try {
    collect_entries(toml::parse(text), "", path, by_line);
  } catch (const toml::parse_error& error) {
    throw UsageError("{}:{}: not valid TOML: {}", path.string(), error.source().begin.line,
                     printable(error.description()));
  }
  std::vector<ConfigEntry> entries;
  for (auto& numbered : by_line) entries.push_back(std::move(numbered.second));
  return entries;
}

SalvagedConfig read_or_salvage_config(const Path& path) {
  try {
    return {read_config(path)};
  } catch (const Error& error) {
    return {salvage_top_level(path), error.what()};
  }
}

}  // namespace base
}  // namespace rdma_probe
