#include "report/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace rdma_probe::report {

std::string figure_text(double figure) {
  const double magnitude = figure > 0 ? std::floor(std::log10(figure)) : 3;
  return fmt::format("{:.{}f}", figure, static_cast<int>(std::clamp(3 - magnitude, 0.0, 9.0)));
}

std::string short_figure_text(double figure) {
  std::string text = figure_text(figure);
  if (text.find('.') == std::string::npos) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string nic_label(const RunRecord& report, NicRef nic) {
  return report.nodes[nic.node].name + " " + device_label(report.nic(nic));
}

std::string link_label(const RunRecord& report, NicRef client, NicRef server) {
  return nic_label(report, client) + " -> " + nic_label(report, server);
}

std::string link_label(const RunRecord& report, const Trial& trial) {
  return link_label(report, trial.measurement.client, trial.measurement.server);
}

std::string test_label(Test test, Transport transport) {
  return fmt::format("{}{}", transport == Transport::tcp ? "TCP " : "", name_of(test));
}

std::string series_label(const FigureSeries& series) {
  return test_label(series.test, series.transport) + " " + format_size(series.size_bytes);
}

std::string_view figure_unit(Test test) { return is_latency(test) ? "median us" : "Gb/s"; }

std::string matrix_title(const RunRecord& report, const HostPair& pair, const FigureSeries& series) {
  return fmt::format("{}, {}: client {} down, server {} across", series_label(series),
                     FigureUnit::of_series(pair, series).name(), report.nodes[pair.client].name,
                     report.nodes[pair.server].name);
}

std::string_view failure_label(FailureKind kind) {
  if (kind == FailureKind::broken) return "failed";
  return kind == FailureKind::setup ? "not set up" : name_of(kind);
}

std::string finding_label(const Finding& finding) {
  std::string label = finding.kind == FindingKind::nic ? "NIC" : finding.kind.name();
  if (finding.node) label += " " + *finding.node;
  if (finding.device) label += " " + node::device_label(*finding.device, finding.port.value_or(1));
  if (finding.peer) {
    label +=
        fmt::format(" <-> {} {}", finding.peer->node, node::device_label(finding.peer->device, finding.peer->port));
  }
  if (finding.switch_name && (finding.switch_port || finding.switch_port_name)) {
    label += fmt::format(" on port {} of {}",
                         finding.switch_port_name.value_or(std::to_string(finding.switch_port.value_or(0))),
                         *finding.switch_name);
  } else if (finding.switch_name || (finding.nodes && finding.nodes != finding.node)) {
    label +=
        (finding.kind == FindingKind::path ? " of " : " ") + finding.switch_name.value_or(finding.nodes.value_or(""));
  }
  label += ", " + finding.code.name();
  if (finding.setting) label += fmt::format(" ({})", *finding.setting);
  if (finding.direction)
    label += fmt::format(" ({})", finding.direction == Direction::both ? "both ways" : name_of(*finding.direction));
  return label;
}

std::pair<std::string_view, std::string_view> problem_and_grounds(const Finding& finding) {
  const std::string_view reason = finding.reason;
  const std::size_t stop = reason.find(". ");
  if (stop == std::string_view::npos) return {reason, ""};
  return {reason.substr(0, stop + 1), reason.substr(stop + 2)};
}

std::string verdict_in_brief(const RunRecord* report) {
  constexpr std::size_t most_findings_named = 3;
  if (report == nullptr) return "untested";
  const std::vector<Finding>& findings = report->findings;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < std::min(findings.size(), most_findings_named); ++i)
    parts.push_back(finding_label(findings[i]));
  if (findings.size() > parts.size()) parts.push_back(fmt::format("and {} more", findings.size() - parts.size()));
  std::vector<std::string> absent;
  for (const Inventory& node : report->nodes) {
    if (node.absence) absent.push_back(node.name);
  }
  if (parts.empty() && !absent.empty()) parts.push_back(fold_hostlist(absent) + " could not take part");
  return printable(fmt::format("{}{}{}", name_of(report->verdict), parts.empty() ? "" : ": ", join(parts, "; ")));
}

std::string run_summary(const RunRecord& report) {
  std::vector<std::string> parts{std::string(name_of(report.mode)), counted(report.nodes.size(), "node"),
                                 counted(report.nics().size(), "NIC")};
  std::set<Transport> transports;
  for (const Trial& trial : report.trials) transports.insert(trial.measurement.transport);
  for (const Transport transport : transports) {
    parts.push_back(transport == Transport::tcp ? "TCP" : fmt::format("RDMA ({})", to_upper(name_of(transport))));
  }
  if (!report.memory.empty() && report.memory != "host") parts.push_back(report.memory + " memory");
  if (report.settings.bidirectional) parts.emplace_back("bidirectional (both ways summed)");
  if (report.job_id) parts.push_back("job " + *report.job_id + (report.step_id ? "." + *report.step_id : ""));
  return join(parts, ", ");
}

std::string verdict_details(const RunRecord& report) {
  std::vector<std::string> parts;
  if (report.interrupted) parts.emplace_back("interrupted");
  if (report.nodes.size() == 1) parts.emplace_back("one node, so no cable was tested");
  if (!report.findings.empty()) parts.push_back(counted(report.findings.size(), "finding"));
  if (!report.warnings.empty()) parts.push_back(counted(report.warnings.size(), "warning"));
  const std::vector<NicRef> nics = report.nics();
  const auto unknown = std::count_if(nics.begin(), nics.end(),
                                     [&](NicRef nic) { return report.summary(nic).status == NicStatus::unknown; });
  if (unknown > 0) parts.push_back(counted(unknown, "NIC") + " unknown");
  parts.push_back(counted(report.trials.size(), "result"));
  if (report.elapsed_s > 0) parts.push_back(fmt::format("{:.2f} s", report.elapsed_s));
  return join(parts, ", ");
}

}  // namespace rdma_probe::report
