#include "base/config_file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::inline base {
namespace {

constexpr std::size_t max_config_bytes = std::size_t{1} << 20;
using EntriesByLine = std::multimap<std::size_t, ConfigEntry>;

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
    if (const auto* inner = node.as_table()) {
      collect_entries(*inner, to_lower(full_key), path, entries);
      continue;
    }
    const std::size_t line = node.source().begin.line;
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
  EntriesByLine by_line;
  try {
    collect_entries(toml::parse(read_text_file(path, max_config_bytes)), "", path, by_line);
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

}  // namespace rdma_probe::inline base
