#include "report/blame.hpp"
#include "report/json_file.hpp"
#include "report/json_stream.hpp"
#include "report/moved_counters.hpp"

namespace rdma_probe::report {
namespace {

void stream_address(JsonStream& json, const UsedAddress& address) {
  json.field("gid_index", address.gid_index);
  json.field_if_set("address", address.text);
}

void stream_device(JsonStream& json, const ReportDevice& device) {
  json.open('{');
  json.fields(device);
  if (!device.addresses.empty()) {
    stream_address(json, device.addresses.front());
    json.field_if_set("address_type", device.addresses.front().type);
  }
  json.close('}');
}

void stream_node(JsonStream& json, const ReportNode& node) {
  json.open('{');
  json.fields(node);
  json.lines("devices", node.devices, [&](const ReportDevice& device) { stream_device(json, device); });
  json.close('}');
}

void stream_end(JsonStream& json, const Report& report, const Trial& trial, Side side) {
  const NicRef nic = end_of(trial, side);
  const EndFacts& facts = facts_of(trial, side);
  json.key(name_of(side));
  json.open('{');
  json.field("node", report.nodes[nic.node].name);
  json.field("device", report.device(nic).name);
  json.field("port", report.device(nic).port);
  if (const UsedAddress* address = address_of(report, trial, side)) stream_address(json, *address);
  json.field("cpu", facts.cpu);
  json.field("buffer_numa_node", facts.buffer_numa_node);
  json.field("limit", facts.limit);
  json.field("gpu", facts.gpu);
  json.field("foreign_gbps", facts.foreign_gbps);
  json.close('}');
}

void stream_outcome(JsonStream& json, const Outcome& outcome) {
  json.field("status", std::string_view(outcome.failure ? "failed" : "ok"));
  if (outcome.failure) {
    json.field("error", outcome.failure->reason);
    json.field("error_kind", outcome.failure->kind);
    json.field("error_side", outcome.failure->side);
  }
  json.field("bandwidth_gbps", outcome.bandwidth_gbps);
  json.field("message_rate_mpps", outcome.message_rate_mpps);
  json.field("latency_us", outcome.latency_us);
  json.field("uncertainty_percent", outcome.uncertainty_percent);
  json.field("steady", outcome.steady);
  json.field("worst_interval", outcome.worst_interval);
  json.field("verified_bytes", outcome.verified_bytes);
  json.field("mtu_bytes", outcome.mtu_bytes);
  json.field_if_set("messages", outcome.messages);
  json.field_if_set("duration_s", outcome.duration_s);
  json.field("at_s", outcome.at_s);
  json.field_if_set("notes", outcome.notes);
  json.field_if_set("flow_labels", outcome.flows.labels);
  json.field_if_set("listener_port", outcome.flows.listener_port);
  if (!outcome.flow_results.empty()) json.field("flows", outcome.flow_results);
  json.key("counters");
  json.open('{');
  json.field("client", outcome.client.counters);
  json.field("server", outcome.server.counters);
  json.close('}');
}

void stream_result(JsonStream& json, const Report& report, const Trial& trial) {
  const Measurement& measurement = trial.measurement;
  json.open('{');
  for (const Side side : both_sides) stream_end(json, report, trial, side);
  json.field("test", measurement.test);
  json.field("transport", measurement.transport);
  json.field("purpose", purpose_name(measurement));
  json.field_if_set("retest", measurement.retest);
  json.field_if_set("shares_nic", measurement.shares_nic);
  json.field_if_set("client_listens", measurement.client_listens && measurement.transport == Transport::tcp);
  json.field("size_bytes", measurement.size_bytes);
  json.field("qps", measurement.qps);
  json.field("round", trial.round);
  json.field("rail", trial.rail);
  json.field_if_set("matched", trial.matched);
  json.field("line_rate_percent", line_rate_percent(report, trial));
  stream_outcome(json, trial.outcome);
  json.close('}');
}

void stream_run(JsonStream& json, const Report& report) {
  json.field("schema", report_schema);
  json.field("mode", report.assessment.mode);
  json.field("verdict", report.assessment.verdict);
  json.field("elapsed_s", report.run.elapsed_s);
  json.field("interrupted", report.run.interrupted);
  json.break_line();
  json.field("version", report.version);
  json.field("finished_at", report.finished_at);
  json.field("job_id", report.run.job_id);
  json.field("step_id", report.run.step_id);
  json.field("rounds", report.assessment.rounds);
  json.field("bidirectional", report.run.bidirectional);
  json.field_if_set("memory", report.run.memory);
  json.field("options", report.run.options);
  json.field_if_set("exclude", exclude_list(report));
}

std::map<std::string, std::string> counter_meanings(const Report& report) {
  std::map<std::string, std::string> meanings;
  for (const MovedCounter& counter : moved_counters(report)) meanings.try_emplace(counter.name, counter.meaning);
  return meanings;
}

}  // namespace

std::string render_json(const Report& report) {
  // Generous, because growing would copy it, and pages that are never written cost nothing.
  constexpr std::size_t bytes_per_result = 1536;
  std::string text;
  text.reserve((report.trials().size() + 2 * report.assessment.reach_checks.size()) * bytes_per_result);
  JsonStream json(text);
  const auto section = [&json](std::string_view name, const auto& items, auto write) {
    json.break_line();
    json.lines(name, items, write);
  };
  const auto as_it_is = [&json](const auto& item) { json.value(item); };
  json.open('{');
  stream_run(json, report);
  section("findings", report.assessment.findings, as_it_is);
  section("warnings", report.assessment.warnings, as_it_is);
  section("notes", report.run.notes, as_it_is);
  json.break_line();
  json.field("counter_meanings", counter_meanings(report));
  section("nodes", report.nodes, [&](const ReportNode& node) { stream_node(json, node); });
  section("results", report.trials(), [&](const Trial& trial) { stream_result(json, report, trial); });
  const Timeline& timeline = report.assessment.timeline;
  json.break_line();
  json.field("started_at_unix_ms", timeline.started_at_unix_ms);
  if (!timeline.events.empty()) section("events", timeline.events, as_it_is);
  if (!timeline.series.empty()) section("series", timeline.series, as_it_is);
  if (timeline.soak) {
    json.break_line();
    json.field("soak", timeline.soak);
  }
  if (report.assessment.settings) {
    json.break_line();
    json.field("settings", report.assessment.settings);
    json.break_line();
    json.field("policy", report.assessment.policy);
    section("reach_checks", report.assessment.reach_checks,
            [&](const Trial& check) { stream_result(json, report, check); });
    section("inventories", report.inventories, as_it_is);
  }
  json.close('}');
  text += '\n';
  return text;
}

}  // namespace rdma_probe::report
