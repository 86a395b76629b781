#include "timeline/flow_track.hpp"

#include <algorithm>
#include <cmath>
#include "base/statistics.hpp"

namespace rdma_probe::timeline {
namespace {

constexpr double gbps_per_byte = 8 / sample_s / 1e9;

bool is_observed(float gbps) { return gbps >= 0; }

std::optional<double> mean_of(std::span<const float> gbps) {
  double sum = 0;
  std::size_t count = 0;
  for (const float each : gbps) {
    sum += std::max(each, 0.0F);
    count += is_observed(each) ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / static_cast<double>(count)) : std::nullopt;
}

// The end of the span from `begin` that falls shortest of the limit in all. It reaches over a stray good sample, as
// when one large message completes, but not over two samples' worth of usual traffic or a long blind spot.
std::size_t end_of_dip(std::span<const float> gbps, std::size_t begin, double limit_gbps, double usual_gbps) {
  constexpr int most_unobserved_in_a_row = 3;
  double shortfall = 0;
  double greatest = 0;
  std::size_t end = begin + 1;
  int unobserved_in_a_row = 0;
  for (std::size_t index = begin; index < gbps.size() && unobserved_in_a_row <= most_unobserved_in_a_row; ++index) {
    unobserved_in_a_row = is_observed(gbps[index]) ? 0 : unobserved_in_a_row + 1;
    if (unobserved_in_a_row > 0) continue;
    shortfall += limit_gbps - gbps[index];
    if (shortfall > greatest) {
      greatest = shortfall;
      end = index + 1;
    }
    if (shortfall < 0 || greatest - shortfall > 2 * (usual_gbps - limit_gbps)) break;
  }
  return end;
}

}  // namespace

Slot slot_at(double seconds) { return static_cast<Slot>(std::clamp(std::round(seconds / sample_s), 0.0, 4e9)); }

void FlowTrack::extend_to(Slot slot, float fill_gbps) {
  if (slot > end()) gbps.resize(slot - first, fill_gbps);
}

void FlowTrack::add(double start_s, const Samples& samples, float gap_gbps) {
  const Slot slot = slot_at(start_s);
  // Rounding can make a flow's samples seem a slot late.
  if (slot > end() + (gbps.empty() ? 0 : 1)) extend_to(slot, gap_gbps);
  step_bytes = std::max(step_bytes, samples.step_bytes);
  for (const std::optional<std::uint64_t>& bytes : samples.bytes)
    gbps.push_back(bytes ? static_cast<float>(static_cast<double>(*bytes) * gbps_per_byte) : unobserved);
}

std::optional<double> FlowTrack::mean_gbps() const { return mean_of(gbps); }

std::optional<double> FlowTrack::usual_gbps() const {
  std::vector<float> observed;
  observed.reserve(gbps.size());
  std::copy_if(gbps.begin(), gbps.end(), std::back_inserter(observed), is_observed);
  if (observed.empty()) return std::nullopt;
  return std::max<double>(at_rank(observed, observed.size() * 3 / 4), mean_gbps().value_or(0));
}

Slot FlowTrack::slots_for(double steps, double rate_gbps) const {
  const double step_gbps = static_cast<double>(std::max<std::uint64_t>(step_bytes, 1)) * gbps_per_byte;
  return static_cast<Slot>(std::clamp(std::ceil(steps * step_gbps / rate_gbps), 1.0, 1e6));
}

std::vector<Dip> FlowTrack::dips(double limit_gbps, double usual_gbps, Slot least_slots) const {
  std::vector<Dip> found;
  for (std::size_t begin = 0; begin < gbps.size(); ++begin) {
    if (!is_observed(gbps[begin]) || gbps[begin] >= limit_gbps) continue;
    const auto span = std::span(gbps).subspan(begin, end_of_dip(gbps, begin, limit_gbps, usual_gbps) - begin);
    if (static_cast<Slot>(std::count_if(span.begin(), span.end(), is_observed)) < least_slots) continue;
    // A stall seldom begins and ends just where a sample does.
    const auto inner = span.size() > 2 ? span.subspan(1, span.size() - 2) : span;
    found.push_back({first + static_cast<Slot>(begin), static_cast<Slot>(span.size()), mean_of(span).value_or(0),
                     mean_of(inner).value_or(0) == 0});
    begin += span.size() - 1;
  }
  return found;
}

// An interval holds enough steps that one more or less hardly shows, or else a quarter of the track.
std::optional<WorstInterval> FlowTrack::worst_interval() const {
  constexpr double steps = 32;
  const double mean = mean_gbps().value_or(0);
  if (mean == 0 || is_latency || gbps.size() < 2) return std::nullopt;
  const std::size_t length = std::min<std::size_t>(slots_for(steps, mean), std::max<std::size_t>(gbps.size() / 4, 1));
  std::optional<WorstInterval> worst;
  for (std::size_t begin = 0; begin + length <= gbps.size(); ++begin) {
    const std::optional<double> rate = mean_of(std::span(gbps).subspan(begin, length));
    if (!rate || (worst && *rate >= worst->gbps)) continue;
    worst = {static_cast<double>(first + begin) * sample_s, static_cast<double>(length) * sample_s, *rate};
  }
  return worst;
}

}  // namespace rdma_probe::timeline
