// Slurm keeps the last value of a key that is set twice, and only its daemons' logs say so. A line that was added for
// us can so undo one of the site's, or be undone by it.

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace rdma_probe::doctor {
namespace {

std::string places_of(const nodeconf::SlurmConfig& config, const std::string& key) {
  std::vector<std::string> places;
  for (const nodeconf::SlurmLine& line : config.lines) {
    if (line.find(key)) places.push_back(line.place);
  }
  return join(places, ", ");
}

std::string repeat_message(const nodeconf::SlurmConfig& config, const std::string& key) {
  return fmt::format("{} is set more than once ({}), and Slurm keeps only the last", key, places_of(config, key));
}

void add_missing(std::vector<std::string>& items, const std::string& list) {
  for (const std::string& item : split(list, ",")) {
    const auto is_same = [&](const std::string& other) { return to_lower(other) == to_lower(item); };
    if (std::none_of(items.begin(), items.end(), is_same)) items.push_back(item);
  }
}

}  // namespace

void check_repeated_list(const nodeconf::SlurmConfig& config, const std::string& key, CheckLines& seen) {
  const std::vector<std::string> values = config.values(key);
  if (values.size() < 2) return;
  std::vector<std::string> all;
  add_missing(all, values.back());
  const auto kept = static_cast<std::ptrdiff_t>(all.size());
  for (const std::string& value : values) add_missing(all, value);
  const std::vector<std::string> lost(all.begin() + kept, all.end());
  seen.push_back({lost.empty() ? CheckStatus::warning : CheckStatus::problem,
                  repeat_message(config, key) + (lost.empty() ? "" : ", without " + join(lost, ",")),
                  fmt::format("write one line: {}={}", key, join(all, ","))});
}

void check_repeated_value(const nodeconf::SlurmConfig& config, const std::string& key, CheckLines& seen) {
  if (config.values(key).size() < 2) return;
  seen.push_back({CheckStatus::warning, repeat_message(config, key), "keep one of the lines"});
}

std::vector<std::string> scripts_in_force(const nodeconf::SlurmConfig& config, const std::string& key,
                                          CheckLines& seen) {
  std::vector<std::string> scripts = config.values(key);
  if (scripts.size() < 2 || slurm_release() >= nodeconf::SlurmVersion{24, 5}) return scripts;
  const std::string last = scripts.back();
  std::erase(scripts, last);
  if (scripts.empty()) {
    check_repeated_value(config, key, seen);
  } else {
    seen.push_back({CheckStatus::problem,
                    fmt::format("{}, so {} never runs", repeat_message(config, key), join(scripts, " or ")),
                    fmt::format("before Slurm 24.05 write one {}= line, for a script that calls them all or a "
                                "pattern that matches them all",
                                key)});
  }
  return {last};
}

}  // namespace rdma_probe::doctor
