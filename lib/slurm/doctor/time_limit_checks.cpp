// Slurm's limits must leave the prolog and the epilog the time that our own settings allow them.

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "doctor/checks.hpp"

namespace rdma_probe::doctor {
namespace {

struct TimeNeeded {
  Duration duration;
  const char* setting;  // the key of rdma-probe.toml that accounts for most of it
};

std::optional<Duration> seconds_in(const nodeconf::SlurmConfig& config, const char* key) {
  const auto seconds = parse_number<unsigned>(config.value(key).value_or(""));
  return seconds ? std::optional<Duration>(std::chrono::seconds(*seconds)) : std::nullopt;
}

std::string raising_advice(const char* key, const TimeNeeded& needed) {
  const auto minutes = std::chrono::floor<std::chrono::minutes>(needed.duration) + 1min;
  return fmt::format("raise {} to {} or more, or lower {} in rdma-probe.toml", key,
                     std::chrono::seconds(minutes).count(), needed.setting);
}

void check_script_limit(const nodeconf::SlurmConfig& config, const char* script, const char* own_key,
                        const TimeNeeded& needed, CheckLines& seen) {
  const char* key = seconds_in(config, own_key) ? own_key : "PrologEpilogTimeout";
  const auto limit = seconds_in(config, key);
  if (!limit || *limit > needed.duration) return;
  seen.push_back({CheckStatus::warning,
                  fmt::format("{}={} drains a node whose {} takes the {} that it is allowed", key, to_seconds(*limit),
                              script, format_duration(needed.duration)),
                  raising_advice(key, needed)});
}

// slurmctld adds MessageTimeout, up to its default. Both default to 10 s.
void check_batch_start(const nodeconf::SlurmConfig& config, const TimeNeeded& needed, CheckLines& seen) {
  constexpr Duration slurm_default = 10s;
  const Duration limit = seconds_in(config, "BatchStartTimeout").value_or(slurm_default);
  const Duration margin = std::min(slurm_default, seconds_in(config, "MessageTimeout").value_or(slurm_default));
  if (limit + margin > needed.duration) return;
  seen.push_back({CheckStatus::warning,
                  fmt::format("BatchStartTimeout={} can end a batch job whose prolog takes the {} that it is allowed",
                              to_seconds(limit), format_duration(needed.duration)),
                  raising_advice("BatchStartTimeout", needed)});
}

}  // namespace

void check_time_limits(const nodeconf::SlurmConfig& config, const tcpx::HookSettings& settings, bool has_daemon,
                       CheckLines& seen) {
  TimeNeeded prolog{settings.job.cache_timeout, "cache_timeout_s"};
  TimeNeeded epilog = prolog;
  if (has_daemon) {
    prolog = {prolog.duration + settings.tcpx.start_timeout, "start_timeout_s"};
    epilog = {epilog.duration + settings.tcpx.stop_timeout, "stop_timeout_s"};
  }
  check_script_limit(config, "prolog", "PrologTimeout", prolog, seen);
  check_script_limit(config, "epilog", "EpilogTimeout", epilog, seen);
  check_batch_start(config, prolog, seen);
  for (const char* key : {"PrologEpilogTimeout", "PrologTimeout", "EpilogTimeout", "BatchStartTimeout"}) {
    check_repeated_value(config, key, seen);
  }
}

}  // namespace rdma_probe::doctor
