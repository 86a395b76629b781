#include "job/settings.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::job {
namespace {

void apply_job_setting(const ConfigEntry& entry, JobSettings& settings) {
  const std::string name = entry.name();
  if (name == "state_dir") {
    settings.state_dir = absolute_path_setting(entry);
  } else if (name == "sysroot") {
    settings.sysroot = absolute_path_setting(entry);
  } else if (name == "squeue") {
    settings.squeue = absolute_path_setting(entry);
  } else if (name == "cache_timeout_s") {
    settings.cache_timeout = seconds_setting(entry);
  } else if (name == "sweep_interval_s") {
    settings.sweep_interval = seconds_setting(entry);
  } else {
    throw UsageError(
        "unknown key; above the first section go state_dir, sysroot, squeue, cache_timeout_s and sweep_interval_s");
  }
}

}  // namespace

JobSettings job_settings(const std::vector<ConfigEntry>& entries, std::vector<std::string>& problems) {
  JobSettings settings;
  for (const ConfigEntry& entry : entries) {
    try {
      if (entry.section.empty()) apply_job_setting(entry, settings);
    } catch (const UsageError& error) {
      problems.push_back(fmt::format("{}: {}", entry.place, error.what()));
    }
  }
  return settings;
}

Path absolute_path_setting(const ConfigEntry& entry) {
  const std::string_view text = trim(entry.value);
  if (entry.items.size() != 1 || !text.starts_with('/') || printable(text) != text) {
    throw UsageError("'{}' is not an absolute path", printable(entry.value));
  }
  const Path path = Path(text).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

Duration seconds_setting(const ConfigEntry& entry) {
  constexpr double max_seconds = 86400;
  const auto seconds = parse_number<double>(trim(entry.value));
  if (!seconds || *seconds <= 0 || *seconds > max_seconds) {
    throw UsageError("'{}' is not a number of seconds above 0 and up to {}", printable(entry.value), max_seconds);
  }
  return from_seconds(*seconds);
}

}  // namespace rdma_probe::job
