#include "report/moved_counters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {

std::vector<MovedCounter> moved_counters(const Report& report) {
  std::unordered_map<std::string_view, MovedCounter> by_name;
  for (const Trial& trial : report.trials()) {
    for (const Side side : both_sides) {
      // In loopback both ends read the same port.
      if (side == Side::server && trial.measurement.client == trial.measurement.server) continue;
      for (const auto& [name, increase] : facts_of(trial, side).counters) {
        const auto [place, added] = by_name.try_emplace(name);
        if (added) {
          const node::CounterMeaning meaning = node::counter_meaning(name);
          place->second = {name, meaning.kind, std::string(meaning.explanation), {}};
        }
        if (node::tells_of_trouble(place->second.kind) && increase > 0)
          place->second.increases[end_of(trial, side)] += increase;
      }
    }
  }
  std::vector<MovedCounter> counters;
  for (auto& entry : by_name) {
    if (!entry.second.increases.empty()) counters.push_back(std::move(entry.second));
  }
  std::sort(counters.begin(), counters.end(), [](const MovedCounter& left, const MovedCounter& right) {
    return std::tie(left.kind, left.name) < std::tie(right.kind, right.name);
  });
  return counters;
}

std::string counter_sentence(const Report& report, const MovedCounter& counter) {
  constexpr std::size_t max_named = 3;
  std::vector<std::pair<NicRef, std::uint64_t>> most(std::min(max_named, counter.increases.size()));
  std::partial_sort_copy(counter.increases.begin(), counter.increases.end(), most.begin(), most.end(),
                         [](const auto& left, const auto& right) { return left.second > right.second; });
  std::vector<std::string> places;
  places.reserve(most.size() + 1);
  for (const auto& [nic, increase] : most) places.push_back(fmt::format("+{} on {}", increase, nic_label(report, nic)));
  if (counter.increases.size() > most.size()) {
    places.push_back("and on " + counted(counter.increases.size() - most.size(), "more NIC"));
  }
  return fmt::format("{} ({}): {}; {}", counter.name, name_of(counter.kind), counter.meaning, join(places, ", "));
}

}  // namespace rdma_probe::report
