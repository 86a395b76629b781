#include "nodeconf/slurm_config.hpp"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <climits>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::nodeconf {
namespace {

constexpr std::string_view blanks = " \t\r\v\f";

bool same_key(std::string_view left, std::string_view right) {
  return left.size() == right.size() && strncasecmp(left.data(), right.data(), left.size()) == 0;
}

void skip_blanks(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size())); }

std::string_view take_front(std::string_view& text, std::size_t size) {
  const std::string_view front = text.substr(0, size);
  text.remove_prefix(front.size());
  return front;
}

// Appends a physical line without its comment and escapes, and tells whether the next line continues it.
bool append_unescaped(std::string_view line, std::string& logical) {
  for (std::size_t i = 0; i < line.size() && line[i] != '#'; ++i) {
    if (line[i] == '\\') {
      const std::size_t next = line.find_first_not_of(blanks, i + 1);
      if (next == std::string_view::npos || (next > i + 1 && line[next] == '#')) return true;
      ++i;
    }
    logical += line[i];
  }
  return false;
}

SlurmSetting take_setting(std::string_view& rest, const std::string& place) {
  const std::string_view word = rest.substr(0, std::min<std::size_t>(rest.find_first_of(blanks), 60));
  const auto in_key = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  const std::string_view key = take_front(rest, std::find_if_not(rest.begin(), rest.end(), in_key) - rest.begin());
  skip_blanks(rest);
  if (rest.size() > 1 && rest[1] == '=' && std::string_view("+-*/").find(rest[0]) != std::string_view::npos) {
    rest.remove_prefix(1);
  }
  if (key.empty() || !rest.starts_with('=')) {
    throw UsageError("{}: '{}' is not of the form Key=Value", place, printable(word));
  }
  rest.remove_prefix(1);
  skip_blanks(rest);
  if (!rest.starts_with('"')) {
    const std::string_view value = take_front(rest, rest.find_first_of(blanks));
    if (value.find("\xC2\xA0") == std::string_view::npos) return {std::string(key), std::string(value)};
    throw UsageError("{}: the value of {} has a no-break space, which Slurm does not take for a blank; retype it",
                     place, key);
  }
  const std::size_t closing = rest.find('"', 1);
  if (closing == std::string_view::npos) throw UsageError("{}: the value of {} has no closing quote", place, key);
  return {std::string(key), std::string(take_front(rest, closing + 1).substr(1, closing - 1))};
}

SlurmLine parse_slurm_line(std::string_view rest, std::string place) {
  SlurmLine line{.place = std::move(place)};
  const std::size_t first_blank = rest.find_first_of(blanks);
  if (first_blank != std::string_view::npos && same_key(rest.substr(0, first_blank), "Include")) {
    line.add("Include", std::string(trim(rest.substr(first_blank))));
    return line;
  }
  for (; !rest.empty(); skip_blanks(rest)) line.settings.push_back(take_setting(rest, line.place));
  return line;
}

class IncludeReader {
 public:
  SlurmConfig config;

  IncludeReader(Path top_folder, SlurmVersion version) : top_folder_(std::move(top_folder)), version_(version) {}

  void read(const Path& path, const std::string& text, int depth) {
    for (SlurmLine& line : parse_slurm_config(text, path.string()).lines) {
      if (line.starts_with("Include")) {
        include(line, path.parent_path(), depth + 1);
      } else {
        config.lines.push_back(std::move(line));
      }
    }
  }

  std::string load(const Path& path) {
    const std::string bytes = read_file(path, max_bytes);
    if (bytes.starts_with("\xEF\xBB\xBF") || bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
      config.refusals.push_back(path.string() + ":1: Slurm refuses a byte-order mark; save the file as plain UTF-8");
    }
    std::string text = clean_text(bytes, path);
    bytes_ += std::max(text.size(), least_bytes_per_file);
    if (bytes_ > max_bytes) throw UsageError("with {}, the configuration passes the limit of 64 MiB", path.string());
    return text;
  }

 private:
  static constexpr std::size_t max_bytes = std::size_t{64} << 20;
  static constexpr std::size_t least_bytes_per_file = 4096;
  static constexpr int max_depth = 16;

  void include(const SlurmLine& line, const Path& own_folder, int depth) {
    const std::string name = with_cluster_name(line.settings.front().value);
    const bool from_top = version_ >= SlurmVersion{23, 2};
    const Path path = (from_top ? top_folder_ : own_folder) / name;
    if (depth > max_depth) {
      throw UsageError("{}: {} includes itself, or is nested too deeply", line.place, path.string());
    }
    std::string text;
    try {
      text = load(path);
    } catch (const UsageError& error) {
      const bool depends_on_version = top_folder_ / name != own_folder / name;
      throw UsageError("{}: {}{}", line.place, error.what(), depends_on_version ? include_rule(from_top) : "");
    }
    read(path, text, depth);
  }

  std::string include_rule(bool from_top) const {
    return fmt::format("; Slurm {} looks for it beside {}", version_.text(),
                       from_top ? "slurm.conf" : "the including file, and 23.02 or later beside slurm.conf");
  }

  std::string with_cluster_name(std::string name) const {
    if (name.find("%c") == std::string::npos) return name;
    const std::string cluster = to_lower(config.value("ClusterName").value_or("%c"));
    for (std::size_t at = 0; name.size() < PATH_MAX && (at = name.find("%c", at)) != std::string::npos;
         at += cluster.size()) {
      name.replace(at, 2, cluster);
    }
    return name;
  }

  Path top_folder_;
  SlurmVersion version_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::optional<std::string> SlurmLine::find(std::string_view key) const {
  for (auto setting = settings.rbegin(); setting != settings.rend(); ++setting) {
    if (same_key(setting->key, key)) return setting->value;
  }
  return std::nullopt;
}

bool SlurmLine::starts_with(std::string_view key) const {
  return !settings.empty() && same_key(settings.front().key, key);
}

bool SlurmLine::describes_one_thing() const {
  constexpr std::string_view keys[] = {"NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName", "Name"};
  return std::any_of(std::begin(keys), std::end(keys), [this](std::string_view key) { return starts_with(key); });
}

std::string SlurmLine::text() const {
  std::string text;
  for (const SlurmSetting& setting : settings) {
    const char* quote = setting.value.empty() || setting.value.find_first_of(blanks) != std::string::npos ? "\"" : "";
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", setting.key, quote);
    for (const char c : setting.value) {
      if (c == '#' || c == '\\') text += '\\';
      text += c;
    }
    text += quote;
  }
  return text;
}

std::vector<std::string> SlurmConfig::values(std::string_view key) const {
  std::vector<std::string> found;
  for (const SlurmLine& line : lines) {
    if (line.describes_one_thing()) continue;
    for (const SlurmSetting& setting : line.settings) {
      if (same_key(setting.key, key)) found.push_back(setting.value);
    }
  }
  return found;
}

std::optional<std::string> SlurmConfig::value(std::string_view key) const {
  auto all = values(key);
  return all.empty() ? std::nullopt : std::optional(std::move(all.back()));
}

SlurmConfig parse_slurm_config(std::string_view text, std::string_view origin) {
  SlurmConfig config;
  for (std::size_t number = 0; !text.empty();) {
    const std::size_t first_number = number + 1;
    std::string logical;
    for (bool continued = true; continued && !text.empty(); ++number) {
      continued = append_unescaped(take_front(text, text.find('\n')), logical);
      take_front(text, 1);
    }
    std::string_view content = trim(logical);
    skip_blanks(content);
    if (!content.empty()) config.lines.push_back(parse_slurm_line(content, fmt::format("{}:{}", origin, first_number)));
  }
  return config;
}

SlurmConfig read_slurm_config(const Path& path, SlurmVersion version) {
  IncludeReader reader(path.parent_path(), version);
  reader.read(path, reader.load(path), 0);
  return std::move(reader.config);
}

Path slurm_config_path() {
  if (const auto chosen = environment_value("SLURM_CONF")) return *chosen;
  const Path usual = "/etc/slurm/slurm.conf";
  const Path configless = "/run/slurm/conf/slurm.conf";
  std::error_code ignored;
  return !exists(usual, ignored) && exists(configless, ignored) ? configless : usual;
}

}  // namespace rdma_probe::nodeconf
