#include <numeric>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "report/document/document.hpp"
#include "report/history/history.hpp"

namespace rdma_probe::report {
namespace {

// The oldest first, and each once.
std::vector<Path> report_files(const std::vector<Path>& places) {
  std::map<std::pair<std::filesystem::file_time_type, Path>, Path> found;
  const auto add = [&](const Path& file) {
    std::error_code left_to_the_read;
    found.try_emplace({last_write_time(file, left_to_the_read), weakly_canonical(file, left_to_the_read)}, file);
  };
  for (const Path& place : places) {
    std::error_code no_folder;
    if (!is_directory(place, no_folder)) add(place);
    for (const std::string& name : list_folder(place)) {
      if (to_lower(name).ends_with(".json") && !name.starts_with('.') && is_regular_file(place / name, no_folder))
        add(place / name);
    }
  }
  std::vector<Path> files;
  files.reserve(found.size());
  for (const auto& entry : found) files.push_back(entry.second);
  return files;
}

// By node, device and port. A fault of a whole node has no device.
using Faults = std::map<std::tuple<std::string, std::string, int>, Condition>;

Faults faults_in(const RunRecord& report) {
  Faults faults;
  for (const Finding& finding : report.findings) {
    // A host setting is no fault of the cards.
    const bool of_cards = finding.kind == FindingKind::node && finding.code != Cause::misconfigured;
    if (!finding.node || (!of_cards && (finding.kind != FindingKind::nic || !finding.device))) continue;
    const bool is_dead =
        finding.code == Cause::unreachable || finding.code == Cause::port_down || finding.code == Cause::missing;
    Condition& condition = faults[{*finding.node, finding.device.value_or(""), finding.port.value_or(1)}];
    condition = std::max(condition, is_dead ? Condition::dead : Condition::poor);
  }
  return faults;
}

// What one report says of one NIC.
struct Sighting {
  std::uint32_t place = 0;  // its node, device and port, as an index
  std::uint32_t card = 0;   // its GUID and port, as an index; 0 without one
  NicReading reading;
};

class Collector {
 public:
  void add(const Path& file) {
    const RunRecord report = read_report(file, Keep::summary);
    Faults faults = faults_in(report);
    std::vector<Sighting>& seen = sightings_.emplace_back();
    reports_.push_back({file.string(), report.finished_at});
    std::unordered_map<std::uint32_t, int> uses_of_card;
    for (const NicRef nic : report.nics()) {
      const Nic& device = report.nic(nic);
      const NicSummary& summary = report.summary(nic);
      const NicHistory name{report.nodes[nic.node].name, device.name, device.port,
                            device.card ? device.card->guid : std::nullopt};
      Condition condition =
          summary.status.value_or(NicStatus::good) == NicStatus::good ? Condition::good : Condition::unknown;
      if (const auto own = faults.extract({name.node, name.device, name.port})) {
        condition = own.mapped();
      } else if (const auto of_node = faults.find({name.node, "", 1}); of_node != faults.end()) {
        condition = of_node->second;
      }
      seen.push_back(sighting_of(name, {0, std::optional<float>(summary.peer_percent), condition}));
      ++uses_of_card[seen.back().card];
    }
    // A card that has dropped off its bus is only in the findings.
    for (const auto& [place, condition] : faults) {
      const auto& [node, device, port] = place;
      if (!device.empty()) seen.push_back(sighting_of({node, device, port}, {.condition = condition}));
    }
    // Virtual machines that were cloned can all have one GUID.
    for (Sighting& sighting : seen) sighting.card = uses_of_card[sighting.card] == 1 ? sighting.card : 0;
  }

  // A sighting without a GUID is of the card that was seen in that place next, or else last.
  History finish() {
    std::vector<std::uint32_t> order(reports_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](auto a, auto b) { return reports_[a].finished_at < reports_[b].finished_at; });
    std::vector<std::uint32_t> card_in(names_.size());
    for (auto report = order.rbegin(); report != order.rend(); ++report) {
      for (Sighting& sighting : sightings_[*report])
        card_in[sighting.place] = sighting.card = sighting.card != 0 ? sighting.card : card_in[sighting.place];
    }
    History history;
    std::vector<NicHistory> nics(names_.size());
    std::fill(card_in.begin(), card_in.end(), 0);
    for (const std::uint32_t report : order) {
      for (Sighting& sighting : sightings_[report]) {
        const std::uint32_t card = card_in[sighting.place] =
            sighting.card != 0 ? sighting.card : card_in[sighting.place];
        NicHistory& nic = nics[card != 0 ? card : sighting.place];
        const NicHistory& place = names_[sighting.place];
        sighting.reading.has_moved = nic.node != place.node;
        nic = {place.node, place.device, place.port, names_[card].guid, Trend::ok, std::move(nic.readings)};
        sighting.reading.is_copy = repeats_last_reading(nic, sighting, report, history);
        nic.readings.emplace_back(sighting.reading).report = history.reports.size();
      }
      history.reports.push_back(reports_[report]);
    }
    std::erase_if(nics, [](const NicHistory& nic) { return nic.readings.empty(); });
    for (NicHistory& nic : nics) nic.status = trend_of(nic);
    std::stable_sort(nics.begin(), nics.end(), [](const NicHistory& a, const NicHistory& b) {
      if (a.status != b.status) return a.status < b.status;
      return a.node != b.node ? natural_less(a.node, b.node) : natural_less(a.device, b.device);
    });
    history.nics = std::move(nics);
    return history;
  }

 private:
  Sighting sighting_of(const NicHistory& name, const NicReading& reading) {
    return {index_of(fmt::format("{}\n{}\n{}", name.node, name.device, name.port), name),
            name.guid ? index_of(fmt::format("{}\n{}", to_lower(*name.guid), name.port), name) : 0, reading};
  }

  bool repeats_last_reading(const NicHistory& nic, const Sighting& sighting, std::uint32_t report,
                            const History& history) const {
    const std::optional<std::string>& time = reports_[report].finished_at;
    if (nic.readings.empty() || !time || nic.readings.back().report == history.reports.size()) return false;
    const NicReading& last = nic.readings.back();
    return history.reports[last.report].finished_at == time && last.peer_percent == sighting.reading.peer_percent;
  }

  std::uint32_t index_of(std::string key, const NicHistory& name) {
    const auto [entry, is_new] = indexes_.try_emplace(std::move(key), names_.size());
    if (is_new) names_.push_back(name);
    return entry->second;
  }

  std::vector<HistoryReport> reports_;
  std::vector<std::vector<Sighting>> sightings_;  // per report
  std::unordered_map<std::string, std::uint32_t> indexes_;
  std::vector<NicHistory> names_ = std::vector<NicHistory>(1);
};

}  // namespace

History read_history(const std::vector<Path>& places) {
  Collector collector;
  std::vector<std::string> skipped;
  for (const Path& file : report_files(places)) {
    try {
      collector.add(file);
    } catch (const UsageError& error) {
      skipped.emplace_back(error.what());
    }
  }
  History history = collector.finish();
  if (history.reports.empty()) {
    throw UsageError("no report could be read{}; name JSON files that runs saved with --output, or their folder",
                     skipped.empty() ? "" : " (" + skipped.front() + ")");
  }
  history.skipped = std::move(skipped);
  return history;
}

}  // namespace rdma_probe::report
