#include "report/clock.hpp"

#include <fmt/chrono.h>

#include <cmath>
#include <ctime>

namespace rdma_probe::report {
namespace {

constexpr std::size_t date_length = 10;
constexpr std::size_t date_and_time_length = 19;

std::optional<double> unix_s_of(const std::optional<std::string>& timestamp) {
  std::tm parts{};
  if (!timestamp || strptime(timestamp->c_str(), "%Y-%m-%dT%H:%M:%SZ", &parts) == nullptr) return std::nullopt;
  return static_cast<double>(timegm(&parts));
}

}  // namespace

std::optional<std::string> timestamp(double unix_s) {
  constexpr double year_10000_s = 253402300800;
  if (std::isnan(unix_s) || unix_s < 0 || unix_s >= year_10000_s) return std::nullopt;
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(static_cast<std::time_t>(unix_s)));
}

std::optional<std::string> timestamp_of(const Timeline& timeline, double at_s) {
  if (!timeline.started_at_unix_ms) return std::nullopt;
  const double unix_ms = static_cast<double>(*timeline.started_at_unix_ms) + std::round(at_s * 1000);
  std::optional<std::string> text = timestamp(std::floor(unix_ms / 1000));
  if (text) text->insert(date_and_time_length, fmt::format(".{:03.0f}", std::fmod(unix_ms, 1000)));
  return text;
}

// Samples are a tenth of a second apart, so further digits would tell nothing.
std::string clock_text(std::string_view timestamp) {
  if (timestamp.size() <= date_and_time_length || !timestamp.ends_with('Z')) return std::string(timestamp);
  timestamp.remove_suffix(1);
  timestamp = timestamp.substr(0, date_and_time_length + 2);
  return fmt::format("{} {} UTC", timestamp.substr(0, date_length), timestamp.substr(date_length + 1));
}

std::string moment_text(const std::optional<std::string>& timestamp, double at_s) {
  return timestamp ? fmt::format("{} ({:.1f} s)", clock_text(*timestamp), at_s) : fmt::format("{:.1f} s", at_s);
}

void add_clock_times(RunRecord& run) {
  if (const auto finished_s = unix_s_of(run.finished_at); finished_s && !run.started_at)
    run.started_at = timestamp(*finished_s - std::round(run.elapsed_s));
  for (Event& event : run.timeline.events) {
    if (!event.at) event.at = timestamp_of(run.timeline, event.at_s);
  }
}

}  // namespace rdma_probe::report
