#include <algorithm>
#include <span>

#include "report/history/history.hpp"

namespace rdma_probe::report {
namespace {

// One or two low readings happen to good NICs.
constexpr std::size_t readings_of_a_trend = 3;
// Each is a percentage of the peers' bandwidth.
constexpr float marginal_percent = 95;
constexpr float declined_percent = 90;
constexpr float least_fall_percent = 5;

}  // namespace

std::size_t NicHistory::failures() const {
  return std::count_if(readings.begin(), readings.end(), [](const NicReading& reading) { return reading.failed(); });
}

// One lasts until the NIC is seen to be good, or is moved. A link that has died, come up and died again has had two.
std::size_t NicHistory::outages() const {
  std::size_t count = 0;
  Condition before = Condition::good;
  bool has_died = false;  // in this outage
  for (const NicReading& reading : readings) {
    if (reading.has_moved) before = Condition::good, has_died = false;
    if (reading.condition == Condition::unknown) continue;
    const bool dies_again = has_died && before == Condition::poor && reading.condition == Condition::dead;
    if ((before == Condition::good && reading.failed()) || dies_again) ++count;
    has_died = reading.failed() && (has_died || reading.condition == Condition::dead);
    before = reading.condition;
  }
  return count;
}

std::vector<float> NicHistory::peer_percents() const {
  std::vector<float> percents;
  for (const NicReading& reading : readings) {
    if (reading.peer_percent && !reading.is_copy) percents.push_back(*reading.peer_percent);
  }
  return percents;
}

std::size_t History::marked_nics() const {
  return std::count_if(nics.begin(), nics.end(), [](const NicHistory& nic) { return nic.status != Trend::ok; });
}

Trend trend_of(const NicHistory& nic) {
  if (nic.outages() > 1) return Trend::repeat;
  const std::vector<float> percents = nic.peer_percents();
  if (percents.size() < readings_of_a_trend) return Trend::ok;
  const std::span<const float> first = std::span(percents).first(readings_of_a_trend);
  const std::span<const float> last = std::span(percents).last(readings_of_a_trend);
  const float best_lately = *std::max_element(last.begin(), last.end());
  const bool falls = std::is_sorted(last.rbegin(), last.rend()) && last[0] - last[2] >= least_fall_percent &&
                     last[1] < marginal_percent && last[2] < declined_percent;
  const bool has_fallen = best_lately < marginal_percent &&
                          *std::min_element(first.begin(), first.end()) - best_lately >= least_fall_percent;
  if (falls || has_fallen) return Trend::declining;
  return best_lately < marginal_percent ? Trend::marginal : Trend::ok;
}

}  // namespace rdma_probe::report
