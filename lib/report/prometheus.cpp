#include "report/formats.hpp"

#include <fmt/format.h>

#include <ctime>
#include <map>

#include "base/text.hpp"
#include "report/figures.hpp"
#include "report/metrics.hpp"

namespace rdma_probe::report {
namespace {

constexpr double bytes_per_gigabit = 1e9 / 8;
constexpr double seconds_per_microsecond = 1e-6;

using Gauge = Metrics::Gauge;

std::string nic_labels(const RunRecord& report, NicRef nic, const std::string& prefix = "") {
  const Nic& device = report.nic(nic);
  return metric_label(prefix + "node", report.nodes[nic.node].name) + metric_label(prefix + "device", device.name) +
         metric_label(prefix + "port", std::to_string(device.port));
}

std::string series_labels(const FigureSeries& series) {
  return metric_label("test", name_of(series.test)) + metric_label("transport", name_of(series.transport)) +
         metric_label("size_bytes", std::to_string(series.size_bytes));
}

std::string finding_labels(const Finding& finding) {
  std::string labels = metric_label("kind", finding.kind.name()) + metric_label("code", finding.code.name()) +
                       metric_label("node", finding.node.value_or("")) +
                       metric_label("device", finding.device.value_or(""));
  if (finding.port) labels += metric_label("port", std::to_string(*finding.port));
  if (finding.peer) {
    labels += metric_label("peer_node", finding.peer->node) + metric_label("peer_device", finding.peer->device) +
              metric_label("peer_port", std::to_string(finding.peer->port));
  }
  if (finding.setting) labels += metric_label("setting", *finding.setting);
  return labels + metric_label("direction", finding.direction ? name_of(*finding.direction) : "") +
         metric_label("switch", finding.switch_name.value_or("")) + metric_label("nodes", finding.nodes.value_or(""));
}

void add_findings(const RunRecord& report, Metrics& metrics) {
  metrics.gauge("findings", "Confirmed faults.")[""] += static_cast<double>(report.findings.size());
  metrics.gauge("warnings", "Doubts that are not confirmed faults.")[""] += static_cast<double>(report.warnings.size());
  Gauge& finding = metrics.gauge("finding", "1 for each confirmed fault.");
  Gauge& warning = metrics.gauge("warning", "1 for each doubt.");
  for (const Finding& one : report.findings) finding[finding_labels(one)] = 1;
  for (const Finding& one : report.warnings) warning[finding_labels(one)] = 1;
}

using SeriesFigures = std::vector<std::pair<FigureSeries, PerNic<NicFigures>>>;

SeriesFigures headline_figures(const RunRecord& report) {
  SeriesFigures figures;
  for (const FigureSeries& series : headline_series(report)) figures.emplace_back(series, nic_figures(report, series));
  return figures;
}

void add_nics(const RunRecord& report, const SeriesFigures& headlines, Metrics& metrics) {
  Gauge& faulty = metrics.gauge("nic_faulty", "1 if a finding names the NIC, its node or one of its links.");
  Gauge& bandwidth = metrics.gauge("nic_bandwidth_bytes_per_second", "The NIC's best payload rate with any peer.");
  Gauge& latency = metrics.gauge("nic_latency_seconds", "The NIC's least median latency with any peer.");
  const std::vector<NicRef> nics = report.nics();
  for (const NicRef nic : nics) faulty[nic_labels(report, nic)] = report.summary(nic).blame > Blame::doubt ? 1 : 0;
  for (const auto& [series, figures] : headlines) {
    const std::string of_series = series_labels(series);
    Gauge& gauge = is_latency(series.test) ? latency : bandwidth;
    const double scale = is_latency(series.test) ? seconds_per_microsecond : bytes_per_gigabit;
    for (const NicRef nic : nics) {
      const NicFigures& best = figures[nic];
      const std::string labels = nic_labels(report, nic) + of_series;
      if (best.send) gauge[labels + metric_label("direction", "send")] = *best.send * scale;
      if (best.receive) gauge[labels + metric_label("direction", "receive")] = *best.receive * scale;
    }
  }
}

void add_links(const RunRecord& report, Metrics& metrics) {
  // A scan's pairs change with the job, and each new pair would be a new series for ever.
  if (!report.has_fixed_pairs()) return;
  Gauge& success = metrics.gauge("link_success", "1 if the measurement gave a result, 0 if it failed.");
  Gauge& bandwidth = metrics.gauge("link_bandwidth_bytes_per_second", "Payload rate between two NICs.");
  Gauge& latency =
      metrics.gauge("link_latency_seconds", "Half the round trip for write and send, the whole for read and atomics.");
  for (const Trial& trial : report.trials) {
    const Measurement& measurement = trial.measurement;
    const bool reach = measurement.purpose == Purpose::reach;
    if (!is_primary(trial) && !reach) continue;
    const std::string labels = nic_labels(report, measurement.server, "server_") +
                               nic_labels(report, measurement.client, "client_") +
                               (reach ? metric_label("test", "reach") : series_labels(series_of(trial)));
    const Outcome& outcome = trial.outcome;
    success[labels] = outcome.failure ? 0 : 1;
    if (outcome.bandwidth_gbps) bandwidth[labels] = *outcome.bandwidth_gbps * bytes_per_gigabit;
    outcome.latency_us.value_or(LatencyFigures{}).visit_fields([&](std::string_view name, double us) {
      if (us > 0) latency[labels + metric_label("statistic", name)] = us * seconds_per_microsecond;
    });
  }
}

// Those of a split communicator have other nodes every time.
void add_collectives(const RunRecord& report, Metrics& metrics) {
  Gauge& bandwidth =
      metrics.gauge("collective_bus_bandwidth_bytes_per_second", "Of a node's, a rail's or the job's last collective.");
  Gauge& library = metrics.gauge("nccl_info", "1, with the library that the node's ranks loaded and what it chose.");
  for (const Collective& each : report.collectives) {
    if (each.split || !each.bus_gbytes_per_s || each.nodes.empty()) continue;
    bandwidth[metric_label("operation", name_of(each.operation)) + metric_label("scope", name_of(each.scope)) +
              metric_label("node", each.scope == CollectiveScope::node ? each.nodes.front() : "") +
              metric_label("gpu", each.gpu ? std::to_string(*each.gpu) : "")] = *each.bus_gbytes_per_s * 1e9;
  }
  for (const Inventory& node : report.nodes) {
    if (!node.nccl || !node.nccl->library) continue;
    const NcclUse& use = *node.nccl;
    library[metric_label("node", node.name) + metric_label("library", *use.library) +
            metric_label("version", use.version.value_or("")) + metric_label("network", use.network.value_or("")) +
            metric_label("gpudirect", use.gpudirect ? fmt::to_string(*use.gpudirect) : "")] = 1;
  }
}

}  // namespace

std::string metric_label(std::string_view name, std::string_view value) {
  if (value.empty()) return "";
  std::string text = fmt::format(",{}=\"", name);
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

Metrics::Gauge& Metrics::gauge(std::string_view name, std::string_view help) {
  const auto found = std::ranges::find(families_, name, &Family::name);
  return found != families_.end() ? found->gauge : families_.emplace_back(Family{name, help}).gauge;
}

void Metrics::add_totals(const RunRecord& report) {
  Gauge& finished = gauge("last_run_timestamp_seconds", "When the run ended.");
  std::tm parts{};
  if (report.finished_at && strptime(report.finished_at->c_str(), "%Y-%m-%dT%H:%M:%SZ", &parts) != nullptr) {
    finished[""] = static_cast<double>(timegm(&parts));
  }
  if (report.elapsed_s > 0) gauge("duration_seconds", "How long the run took.")[""] += report.elapsed_s;
  if (verdict_ != Verdict::faulty && report.verdict != Verdict::healthy) verdict_ = report.verdict;
  Gauge& verdict = gauge("verdict", "1 for the run's verdict, 0 for the others.");
  for (const std::string_view name : enum_names(Verdict{}))
    verdict[metric_label("verdict", name)] = name == name_of(verdict_) ? 1 : 0;
  for (const Inventory& node : report.nodes) nodes_.insert(node.name);
  gauge("nodes", "Nodes in the run.")[""] = static_cast<double>(nodes_.size());
  add_findings(report, *this);
  add_collectives(report, *this);
  add_links(report, *this);
}

void Metrics::add_run(const RunRecord& report) {
  add_totals(report);
  add_nics(report, headline_figures(report), *this);
}

void Metrics::add_run_dropping_results(RunRecord& report) {
  add_totals(report);
  const SeriesFigures headlines = headline_figures(report);
  report.trials = std::vector<Trial>();
  add_nics(report, headlines, *this);
}

std::string Metrics::text() const {
  std::string text;
  for (const auto& [name, help, values] : families_) {
    if (!values.empty()) text += fmt::format("# HELP rdma_probe_{0} {1}\n# TYPE rdma_probe_{0} gauge\n", name, help);
    for (const auto& [labels, value] : values)
      text += fmt::format("rdma_probe_{}{} {:.12g}\n", name, labels.empty() ? "" : "{" + labels.substr(1) + "}", value);
  }
  return text;
}

std::string render_prometheus(const RunRecord& report) {
  Metrics metrics;
  metrics.add_run(report);
  return metrics.text();
}

std::string render_prometheus_dropping_results(RunRecord& report) {
  Metrics metrics;
  metrics.add_run_dropping_results(report);
  return metrics.text();
}

}  // namespace rdma_probe::report
