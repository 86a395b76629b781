#include "report/formats.hpp"

#include <fmt/format.h>

#include <ctime>
#include <map>

#include "base/text.hpp"
#include "report/figures.hpp"

namespace rdma_probe::report {
namespace {

constexpr double bytes_per_gigabit = 1e9 / 8;
constexpr double seconds_per_microsecond = 1e-6;

// With a comma in front, so that labels can simply be added together. An empty label is the same as none.
std::string label(std::string_view name, std::string_view value) {
  if (value.empty()) return "";
  std::string text = fmt::format(",{}=\"", name);
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

// One repeated series would make the collector drop the whole file, so the last value for a set of labels stands.
class Gauge {
 public:
  Gauge(std::string_view name, std::string_view help) : name_(name), help_(help) {}

  double& operator[](const std::string& labels) { return samples_[labels]; }

  std::string text() const {
    if (samples_.empty()) return "";
    std::string text = fmt::format("# HELP rdma_probe_{0} {1}\n# TYPE rdma_probe_{0} gauge\n", name_, help_);
    for (const auto& [labels, value] : samples_) {
      text +=
          fmt::format("rdma_probe_{}{} {:.12g}\n", name_, labels.empty() ? "" : "{" + labels.substr(1) + "}", value);
    }
    return text;
  }

 private:
  std::string_view name_;
  std::string_view help_;
  std::map<std::string, double> samples_;
};

std::string nic_labels(const RunRecord& report, NicRef nic, const std::string& prefix = "") {
  const Nic& device = report.nic(nic);
  return label(prefix + "node", report.nodes[nic.node].name) + label(prefix + "device", device.name) +
         label(prefix + "port", std::to_string(device.port));
}

std::string series_labels(const FigureSeries& series) {
  return label("test", name_of(series.test)) + label("transport", name_of(series.transport)) +
         label("size_bytes", std::to_string(series.size_bytes));
}

std::string finding_labels(const Finding& finding) {
  std::string labels = label("kind", finding.kind.name()) + label("code", finding.code.name()) +
                       label("node", finding.node.value_or("")) + label("device", finding.device.value_or(""));
  if (finding.port) labels += label("port", std::to_string(*finding.port));
  if (finding.peer) {
    labels += label("peer_node", finding.peer->node) + label("peer_device", finding.peer->device) +
              label("peer_port", std::to_string(finding.peer->port));
  }
  if (finding.setting) labels += label("setting", *finding.setting);
  return labels + label("direction", finding.direction ? name_of(*finding.direction) : "") +
         label("switch", finding.switch_name.value_or("")) + label("nodes", finding.nodes.value_or(""));
}

std::string run_metrics(const RunRecord& report) {
  Gauge finished("last_run_timestamp_seconds", "When the run ended.");
  std::tm parts{};
  if (report.finished_at && strptime(report.finished_at->c_str(), "%Y-%m-%dT%H:%M:%SZ", &parts) != nullptr) {
    finished[""] = static_cast<double>(timegm(&parts));
  }
  Gauge duration("duration_seconds", "How long the run took.");
  if (report.elapsed_s > 0) duration[""] = report.elapsed_s;
  Gauge verdict("verdict", "1 for the run's verdict, 0 for the others.");
  for (const std::string_view name : enum_names(Verdict{})) {
    verdict[label("verdict", name)] = name == name_of(report.verdict) ? 1 : 0;
  }
  Gauge nodes("nodes", "Nodes in the run.");
  nodes[""] = static_cast<double>(report.nodes.size());
  return finished.text() + duration.text() + verdict.text() + nodes.text();
}

std::string finding_metrics(const RunRecord& report) {
  Gauge findings("findings", "Confirmed faults.");
  Gauge warnings("warnings", "Doubts that are not confirmed faults.");
  Gauge finding("finding", "1 for each confirmed fault.");
  Gauge warning("warning", "1 for each doubt.");
  findings[""] = static_cast<double>(report.findings.size());
  warnings[""] = static_cast<double>(report.warnings.size());
  for (const Finding& one : report.findings) finding[finding_labels(one)] = 1;
  for (const Finding& one : report.warnings) warning[finding_labels(one)] = 1;
  return findings.text() + warnings.text() + finding.text() + warning.text();
}

using SeriesFigures = std::vector<std::pair<FigureSeries, PerNic<NicFigures>>>;

SeriesFigures headline_figures(const RunRecord& report) {
  SeriesFigures figures;
  for (const FigureSeries& series : headline_series(report)) figures.emplace_back(series, nic_figures(report, series));
  return figures;
}

std::string nic_metrics(const RunRecord& report, const SeriesFigures& headlines) {
  Gauge faulty("nic_faulty", "1 if a finding names the NIC, its node or one of its links.");
  Gauge bandwidth("nic_bandwidth_bytes_per_second", "The NIC's best payload rate with any peer.");
  Gauge latency("nic_latency_seconds", "The NIC's least median latency with any peer.");
  const std::vector<NicRef> nics = report.nics();
  for (const NicRef nic : nics) faulty[nic_labels(report, nic)] = report.summary(nic).blame > Blame::doubt ? 1 : 0;
  for (const auto& [series, figures] : headlines) {
    const std::string of_series = series_labels(series);
    Gauge& gauge = is_latency(series.test) ? latency : bandwidth;
    const double scale = is_latency(series.test) ? seconds_per_microsecond : bytes_per_gigabit;
    for (const NicRef nic : nics) {
      const NicFigures& best = figures[nic];
      const std::string labels = nic_labels(report, nic) + of_series;
      if (best.send) gauge[labels + label("direction", "send")] = *best.send * scale;
      if (best.receive) gauge[labels + label("direction", "receive")] = *best.receive * scale;
    }
  }
  return faulty.text() + bandwidth.text() + latency.text();
}

std::string link_metrics(const RunRecord& report) {
  // A scan's pairs change with the job, and each new pair would be a new series for ever.
  if (!report.has_fixed_pairs()) return "";
  Gauge success("link_success", "1 if the measurement gave a result, 0 if it failed.");
  Gauge bandwidth("link_bandwidth_bytes_per_second", "Payload rate between two NICs.");
  Gauge latency("link_latency_seconds", "Half the round trip for write and send, the whole for read and atomics.");
  for (const Trial& trial : report.trials) {
    const Measurement& measurement = trial.measurement;
    const bool reach = measurement.purpose == Purpose::reach;
    if (!is_primary(trial) && !reach) continue;
    const std::string labels = nic_labels(report, measurement.server, "server_") +
                               nic_labels(report, measurement.client, "client_") +
                               (reach ? label("test", "reach") : series_labels(series_of(trial)));
    const Outcome& outcome = trial.outcome;
    success[labels] = outcome.failure ? 0 : 1;
    if (outcome.bandwidth_gbps) bandwidth[labels] = *outcome.bandwidth_gbps * bytes_per_gigabit;
    outcome.latency_us.value_or(LatencyFigures{}).visit_fields([&](std::string_view name, double us) {
      if (us > 0) latency[labels + label("statistic", name)] = us * seconds_per_microsecond;
    });
  }
  return success.text() + bandwidth.text() + latency.text();
}

// Those of a split communicator have other nodes every time.
std::string nccl_metrics(const RunRecord& report) {
  Gauge bandwidth("collective_bus_bandwidth_bytes_per_second", "Of a node's, a rail's or the job's last collective.");
  Gauge library("nccl_info", "1, with the library that the node's ranks loaded and what it chose.");
  for (const Collective& each : report.collectives) {
    if (each.split || !each.bus_gbytes_per_s || each.nodes.empty()) continue;
    bandwidth[label("operation", name_of(each.operation)) + label("scope", name_of(each.scope)) +
              label("node", each.scope == CollectiveScope::node ? each.nodes.front() : "") +
              label("gpu", each.gpu ? std::to_string(*each.gpu) : "")] = *each.bus_gbytes_per_s * 1e9;
  }
  for (const Inventory& node : report.nodes) {
    if (!node.nccl || !node.nccl->library) continue;
    const NcclUse& use = *node.nccl;
    library[label("node", node.name) + label("library", *use.library) + label("version", use.version.value_or("")) +
            label("network", use.network.value_or("")) +
            label("gpudirect", use.gpudirect ? fmt::to_string(*use.gpudirect) : "")] = 1;
  }
  return bandwidth.text() + library.text();
}

std::string all_metrics(const RunRecord& report, const SeriesFigures& headlines, const std::string& of_links) {
  return run_metrics(report) + finding_metrics(report) + nic_metrics(report, headlines) + of_links +
         nccl_metrics(report);
}

}  // namespace

std::string render_prometheus(const RunRecord& report) {
  return all_metrics(report, headline_figures(report), link_metrics(report));
}

std::string render_prometheus_dropping_results(RunRecord& report) {
  const SeriesFigures headlines = headline_figures(report);
  const std::string of_links = link_metrics(report);
  report.trials = std::vector<Trial>();
  return all_metrics(report, headlines, of_links);
}

}  // namespace rdma_probe::report
