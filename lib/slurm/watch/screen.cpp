#include <algorithm>
#include <map>

#include "base/hostlist.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "node/selection.hpp"
#include "report/figure_unit.hpp"
#include "report/wording.hpp"
#include "watch/ranking.hpp"

namespace rdma_probe::watch {
namespace {

using report::counted;

std::string nic_name(const RankedNic& nic) { return nic.node + " " + node::device_label(nic.device, nic.port); }

std::string count_cell(const std::optional<EventCount>& events) {
  if (!events) return "";
  if (!events->at_least) return std::to_string(events->count);
  return events->count > 0 ? fmt::format(">={}", events->count) : "?";
}

std::string rate_cell(std::optional<double> gbps, const report::FigureUnit& unit) {
  return !gbps ? "" : *gbps == 0 ? "0" : unit.text(*gbps);
}

std::string percent_cell(std::optional<double> percent) {
  if (!percent) return "";
  return *percent == 0 ? "0" : *percent < 0.01 ? "<0.01" : fmt::format("{:.2f}", *percent);
}

Table nic_table(const Ranking& ranking, std::size_t row_count) {
  double greatest_gbps = 0;
  for (const RankedNic& nic : ranking.nics)
    greatest_gbps = std::max({greatest_gbps, nic.send_gbps.value_or(0), nic.receive_gbps.value_or(0)});
  const auto unit = report::FigureUnit::of_bandwidth(greatest_gbps);
  Table table{.columns = {{"NIC", Align::left},
                          {"Status", Align::left},
                          {"Errors"},
                          {"Retries"},
                          {"Loss %"},
                          {"Peers"},
                          {"Pauses"},
                          {fmt::format("Out {}", unit.name())},
                          {fmt::format("In {}", unit.name())},
                          {"Of peers"},
                          {"Why", Align::left}}};
  for (std::size_t i = 0; i < row_count; ++i) {
    const RankedNic& nic = ranking.nics[i];
    table.rows.push_back({nic_name(nic), std::string(name_of(nic.status)), count_cell(nic.errors),
                          count_cell(nic.retries), percent_cell(nic.loss_percent), percent_cell(nic.peer_loss_percent),
                          count_cell(nic.pause_frames), rate_cell(nic.send_gbps, unit),
                          rate_cell(nic.receive_gbps, unit),
                          nic.peer_percent ? fmt::format("{:.0f}%", *nic.peer_percent) : "", nic.reason.value_or("")});
  }
  return table;
}

// "3 slow, 8180 ok", of the NICs from `first` on.
std::string tally_from(const Ranking& ranking, std::size_t first) {
  std::map<NicStatus, std::size_t> counts;
  for (std::size_t i = first; i < ranking.nics.size(); ++i) ++counts[ranking.nics[i].status];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts) parts.push_back(fmt::format("{} {}", count, name_of(status)));
  return join(parts, ", ");
}

using NamesByText = std::map<std::string, std::vector<std::string>>;

// A line for each of the commonest texts.
template <class Subjects>
std::string grouped_lines(std::string_view prefix, const NamesByText& groups, const Subjects& subjects) {
  constexpr std::size_t most_lines = 2;
  std::vector<const NamesByText::value_type*> sorted;
  for (const auto& group : groups) sorted.push_back(&group);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto* left, const auto* right) { return left->second.size() > right->second.size(); });
  std::string text;
  for (std::size_t i = 0; i < std::min(sorted.size(), most_lines); ++i) {
    const bool more_follow = i + 1 == most_lines && sorted.size() > most_lines;
    text += paragraph_text(prefix, fmt::format("{}: {}{}", subjects(sorted[i]->second), sorted[i]->first,
                                               more_follow ? " (--json has more)" : ""));
  }
  return text;
}

std::string first_and_others(const std::vector<std::string>& names) {
  return names.size() == 1 ? names.front() : fmt::format("{} and {} more", names.front(), names.size() - 1);
}

std::string remark_lines(const Ranking& ranking) {
  NamesByText notes;
  for (const RankedNic& nic : ranking.nics) {
    if (nic.status == NicStatus::idle) continue;
    for (const std::string& note : nic.notes) notes[note].push_back(nic_name(nic));
  }
  NamesByText absences;
  for (const AbsentNode& absent : ranking.absent_nodes) absences[absent.reason].push_back(absent.node);
  const auto host_list = [](const std::vector<std::string>& nodes) {
    constexpr std::size_t most_characters = 40;
    const std::string folded = fold_hostlist(nodes);
    return folded.size() <= most_characters ? folded : first_and_others(nodes);
  };
  return grouped_lines("Note: ", notes, first_and_others) + grouped_lines("Not watched: ", absences, host_list);
}

bool are_ends_of_one_link(const RankedNic& one, const RankedNic& other) {
  if (one.status == NicStatus::lossy) return one.loss_percent == other.loss_percent;
  return one.reason.value_or("").ends_with(" " + nic_name(other));
}

std::string fault_sentence(const Ranking& ranking) {
  const RankedNic& first = ranking.nics.front();
  const std::size_t alike = ranking.count(first.status);
  const char* symptom = first.status == NicStatus::lossy ? "a loss" : "silence";
  const bool shows_at_both_ends = first.status == NicStatus::lossy || first.status == NicStatus::unreachable;
  if (shows_at_both_ends && alike == 2 && are_ends_of_one_link(first, ranking.nics[1])) {
    return fmt::format("{} and {} rank first ({}); {} shows at both ends, so either may be the cause", nic_name(first),
                       nic_name(ranking.nics[1]), name_of(first.status), symptom);
  }
  return fmt::format("{} ranks first ({}){}", nic_name(first), name_of(first.status),
                     first.status == NicStatus::lossy && alike > 1
                         ? "; a loss shows at both ends, so the other lossy NICs may only be partners"
                         : "");
}

std::string verdict_sentence(const Ranking& ranking) {
  if (ranking.reason) return "untested: " + *ranking.reason;
  if (ranking.verdict == Verdict::faulty) {
    std::vector<std::string> faults;
    if (!ranking.nics.empty() && ranking.nics.front().fault) faults.push_back(fault_sentence(ranking));
    if (ranking.hang) faults.push_back(ranking.hang->reason);
    return "faulty: " + join(faults, "; ");
  }
  const bool any_stands_out = ranking.nics.front().status < NicStatus::unknown;
  return any_stands_out ? "healthy: no fault seen; what stands out can be the job's own pattern of traffic" : "healthy";
}

}  // namespace

std::string screen_text(const Ranking& ranking, std::size_t most_rows) {
  const std::size_t row_count = std::min(most_rows, ranking.nics.size() - ranking.count(NicStatus::idle));
  std::string text = paragraph_text(
      "rdma-probe: ",
      fmt::format("job {}, {}, {}, watched for {}", ranking.job, counted(ranking.node_count, "node"),
                  counted(ranking.nics.size(), "NIC"), format_duration(from_seconds(ranking.interval_s))));
  text += table_text(nic_table(ranking, row_count)) + "\n";
  if (row_count < ranking.nics.size()) text += paragraph_text("Not shown: ", tally_from(ranking, row_count));
  return text + remark_lines(ranking) + paragraph_text("Verdict: ", verdict_sentence(ranking));
}

}  // namespace rdma_probe::watch
