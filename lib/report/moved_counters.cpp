#include "report/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "model/run_record.hpp"
#include "model/samples.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {

std::vector<MovedCounter> moved_counters(const RunRecord& report) {
  std::unordered_map<std::string_view, MovedCounter> by_name;
  const auto add = [&](NicRef nic, const std::map<std::string, std::uint64_t>& moved) {
    for (const auto& [name, increase] : moved) {
      const auto [place, added] = by_name.try_emplace(name);
      if (added) {
        const node::CounterMeaning meaning = node::counter_meaning(name);
        place->second = {name, meaning.kind, std::string(meaning.explanation), {}};
      }
      if (node::tells_of_trouble(place->second.kind) && increase > 0) place->second.increases[nic] += increase;
    }
  };
  const std::optional<Soak>& soak = report.timeline.soak;
  if (soak) {
    const NamedNics named(report);
    for (const SoakedNic& soaked : soak->nics) {
      if (const std::optional<NicRef> nic = named.find(soaked)) add(*nic, soaked.counters);
    }
  }
  for (const Trial& trial : report.trials) {
    // The soak's totals have these already.
    if (soak && trial.outcome.at_s >= -sample_s && trial.outcome.at_s < soak->duration_s) continue;
    for (const Side side : both_sides) {
      // In loopback both ends read the same port.
      if (side == Side::server && trial.measurement.client == trial.measurement.server) continue;
      add(end_of(trial, side), facts_of(trial, side).counters);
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

std::string counter_sentence(const RunRecord& report, const MovedCounter& counter) {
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
