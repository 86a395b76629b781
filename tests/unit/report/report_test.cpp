#include <cstdlib>

#include "base/files.hpp"
#include "base/process.hpp"
#include "coordinator/conclusion.hpp"
#include "node/rates.hpp"
#include "report/clock.hpp"
#include "report/document/document.hpp"
#include "report/figures.hpp"
#include "report/formats.hpp"
#include "report/output.hpp"
#include "report/standing.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::report {
namespace {

using namespace node;

// The first port is not chosen for the run, and the first GID is not used.
Inventory reported_node(const std::string& name) {
  Nic nic{.name = "mlx5_1", .kind = NicKind::roce, .state = "active", .rate_gbps = 400, .mtu_bytes = 4096};
  nic.firmware = "28.39";
  nic.netdev = "eth1";
  nic.numa_node = 1;
  nic.pci = PciFunction{.address = "0000:86:00.0"};
  nic.addresses = {{AddressType::roce_v1, "fe80::1", 0}, {AddressType::roce_v2, "192.0.2.1", 3}};
  Inventory node{.name = name, .machine_id = "0123", .switches = {"spine", "leaf"}};
  node.nics = {{.nic = {.name = "mlx5_0"}}, {.nic = nic}};
  node.nics[1].summary = {.listed = true, .rail = 0, .line_rate_gbps = line_rate_gbps(nic), .used_addresses = {1}};
  node.gpus = {{"0000:87:00.0", {"mlx5_1"}}};
  return node;
}

RunRecord parse_report(const std::string& text, const Path& origin) {
  return read_report(ReportText(text, origin), Keep::whole);
}

// Every field that a report can have.
RunRecord full_report() {
  Trial bandwidth{.measurement = {.server = {0, 1}, .client = {1, 1}, .size_bytes = 65536}, .rail = 0, .matched = true};
  bandwidth.outcome = {.bandwidth_gbps = 391.2,
                       .message_rate_mpps = 0.746,
                       .steady = true,
                       .verified_bytes = 4096,
                       .mtu_bytes = 4096,
                       .messages = 900,
                       .duration_s = 0.01,
                       .notes = {"a \"quoted\" note"}};
  bandwidth.outcome.client = {
      1, 7, 1, Limit::cpu, GpuUse{"0000:87:00.0", GpuMethod::dmabuf, "switch"}, 2.5, {{"symbol_error", 2}}};
  bandwidth.outcome.server.address = 1;
  Trial latency{.measurement = {{0, 1}, {1, 1}, Test::read_lat, Transport::rc, Purpose::measure, 1, 2, true},
                .round = 1};
  latency.outcome.latency_us = LatencyFigures{1, 2, 2.5, 0, 3, 4, 5, 6};
  latency.outcome.client.address = 99;
  Trial failed{.measurement = bandwidth.measurement};
  failed.outcome.failure = Failure{FailureKind::setup, Side::server, "too little locked memory"};
  const Finding link{FindingKind::link,          Cause::slow, "b",   "mlx5_1", 1, Direction::send,
                     PortName{"a", "mlx5_1", 1}, "leaf",      "why", {"fact"}};
  const Inventory absent{.name = "c\x1b", .absence = Absence{"no-agent", "it never called"}};
  RunRecord run{.nodes = {reported_node("a"), reported_node("b"), absent},
                .trials = {bandwidth, latency, failed},
                .rounds = 2,
                .interrupted = true,
                .verdict = Verdict::faulty,
                .findings = {link},
                .warnings = {link},
                .notes = {"a note"},
                .version = "1",
                .started_at = "2026-01-31T11:59:59Z",
                .finished_at = "2026-01-31T12:00:00Z",
                .elapsed_s = 0.41,
                .cluster = "lab",
                .job_id = "12",
                .step_id = "0",
                .memory = "cuda",
                .options = {{"qps", "1"}}};
  blame_nics(run);
  mark_nodes_to_avoid(run);
  summarize_nics(run);
  return run;
}

RunRecord soak_report() {
  RunRecord report = full_report();
  report.mode = Mode::soak;
  report.trials[0].outcome.uncertainty_percent = 1.25;
  report.trials[0].outcome.worst_interval = WorstInterval{2, 0.1, 123.5};
  report.timeline = {.started_at_unix_ms = 1'700'000'000'123,
                     .events = {{"dip", 0.1, 0.3, "a", "mlx5_1", 1, PortName{"b", "mlx5_1", 1}, 0.25, 1, 1, false}},
                     .series = {{"a", "mlx5_1", 1, "send", 0, 0.2, {390, 97.5, 391}, {389, 0, 390}}},
                     .soak = Soak{"permutation", 20, 4, 780, {{"a", "mlx5_1", 1, 390, 391}}}};
  add_clock_times(report);
  return report;
}

TEST_CASE("a report lists the chosen ports, with the addresses that they used") {
  RunRecord run{
      .nodes = {reported_node("a"), reported_node("b")}, .trials = full_report().trials, .notes = {"from the run"}};
  for (Inventory& node : run.nodes) node.nics[1].summary = {};
  run.settings.tests = {Test::atomic_bw};
  run.settings.sizes_bytes = {64};
  plan::Probe probe(std::move(run));
  probe.workload.steps_of({0, 1});
  const RunRecord report = parse_report(render_json(coordinator::conclude(probe)), "saved");
  REQUIRE(report.nics_of(1).size() == 1);
  const Trial& trial = report.trials[0];
  CHECK(report.nic(trial.measurement.client).name == "mlx5_1");
  CHECK(report.address_of(trial, Side::client)->gid_index == 3);
  CHECK(report.address_of(report.trials[1], Side::client) == nullptr);
  CHECK(report.notes == std::vector<std::string>{"from the run", "Atomics always move 8 B."});
}

TEST_CASE("the share of the line rate allows for both ways, and is absent where it means nothing") {
  RunRecord report = full_report();
  Trial trial = report.trials[0];
  const double one_way = 100 * 391.2 / line_rate_gbps(reported_node("a").nics[1].nic).value_or(0);
  CHECK(line_rate_percent(report, trial).value_or(0) == Approx(one_way).margin(0.01));
  report.settings.bidirectional = true;
  CHECK(line_rate_percent(report, trial).value_or(0) == Approx(one_way / 2).margin(0.01));
  trial.measurement.server = trial.measurement.client;
  CHECK_FALSE(line_rate_percent(report, trial));
}

TEST_CASE("JSON has the public names, and nothing for what was not measured") {
  const std::string json = render_json(full_report());
  CHECK_THAT(json, Mentions(R"({"server":{"node":"a","device":"mlx5_1","port":1,"gid_index":3)"));
  CHECK_THAT(json, Mentions(R"("status":"ok")") && Mentions(R"("bandwidth_gbps":391.2)"));
  CHECK_THAT(json, Mentions(R"("status":"failed")") &&
                       Mentions(R"("error":"too little locked memory","error_kind":"setup","error_side":"server",)"
                                R"("counters":{"client":{},"server":{}}})"));
}

TEST_CASE("JSON follows the schema") {
  const std::string script =
      "import json, sys; sys.path.append(sys.argv[1]); import report_schema; "
      "report_schema.check_report(json.load(sys.stdin))";
  const ProcessSpec python{{"/usr/bin/python3", "-B", "-c", script, (source_dir() / "tests").string()}};
  const ProcessOutput checked = run_process(python, render_json(full_report()), Deadline(120s));
  INFO(checked.err);
  CHECK(checked.status == 0);
}

TEST_CASE("a saved report reads back the same") {
  const RunRecord report = full_report();
  const RunRecord again = parse_report(render_json(report), "saved");
  CHECK(render_json(again) == render_json(report));
  CHECK(render_csv(again) == render_csv(report));
  CHECK(render_terminal(again) == render_terminal(report));
}

TEST_CASE("a saved report without nodes is judged as untested") {
  const RunRecord saved = parse_report(render_json(RunRecord{}), "saved");
  const RunRecord again = coordinator::judge_again(saved);
  CHECK(again.verdict == Verdict::untested);
  REQUIRE(again.warnings.size() == 1);
  CHECK(again.warnings[0].kind == FindingKind::fabric);
}

TEST_CASE("an event between two ports of one card is marked on the sending of one and the receiving of the other") {
  RunRecord report;
  report.nodes.push_back({.name = "a"});
  for (const int port : {1, 2}) report.nodes[0].nics.push_back({.nic = {"mlx4_0", port}, .summary = {.listed = true}});
  report.timeline.events = {{"stall", 1, 1, "a", "mlx4_0", 1, PortName{"a", "mlx4_0", 2}}};
  // The rows begin at 4 and 22, and receiving is drawn 7 lower.
  CHECK_THAT(render_html(report), Mentions(R"(y="4" width=)") && Mentions(R"(y="29" width=)"));
}

TEST_CASE("a soak's timeline, uncertainty and worst interval survive every conversion") {
  const RunRecord report = soak_report();
  const std::string json = render_json(report);
  CHECK(render_json(parse_report(json, "saved")) == json);
  CHECK_THAT(render_csv(report),
             Mentions(",event,") && Mentions(",sample,") && Mentions(",1.25,") && Mentions(",123.5"));

  // The reader keeps different parts of the report for each choice of formats.
  const bool wants_csv = GENERATE(false, true);
  const bool wants_html = GENERATE(false, true);
  const Scratch scratch;
  std::vector<Path> paths{scratch.path() / "out.json"};
  if (wants_csv) paths.push_back(scratch.path() / "out.csv");
  if (wants_html) paths.push_back(scratch.path() / "out.html");
  REQUIRE(convert_report(scratch.write("saved.json", json), paths));
  const auto written = [&](const char* name) { return read_file(scratch.path() / name, max_report_bytes); };
  CHECK(written("out.json") == json);
  if (wants_csv) CHECK(written("out.csv") == render_csv(report));
  if (wants_html) CHECK(written("out.html") == render_html(parse_report(json, "saved")));
}

TEST_CASE("a report without clock times gets those that follow from its other times") {
  RunRecord report = soak_report();
  report.started_at.reset();
  report.elapsed_s = 61.6;
  report.timeline.events[0].at.reset();
  const RunRecord read = parse_report(render_json(report), "saved");
  CHECK(read.started_at == "2026-01-31T11:58:58Z");
  CHECK(read.timeline.events[0].at == "2023-11-14T22:13:20.223Z");
  report.timeline.started_at_unix_ms.reset();
  CHECK_FALSE(parse_report(render_json(report), "saved").timeline.events[0].at);
}

TEST_CASE("damage in a timeline is named by its place") {
  std::string json = render_json(soak_report());
  json.replace(json.find("[390,97.5"), 4, "[true");
  CHECK_THROWS_WITH(parse_report(json, "saved"), Mentions("/series/0/gbps/0 should be a number"));
}

TEST_CASE("a timeline with impossible times and unknown names is still drawn and judged") {
  RunRecord report = soak_report();
  const double start_s = GENERATE(0.0, -1e308, 1e308);
  const double length_s = GENERATE(0.0, -1.0, -1e308, 1e308);
  Timeline& timeline = report.timeline;
  timeline.series[0].start_s = start_s;
  timeline.series[0].interval_s = length_s;
  timeline.series.push_back({"nobody", "mlx5_1", 1, "sideways", 0, 1, {1}});
  for (const char* kind : {"stall", "starved", "errors", "unheard-of"}) {
    for (const char* node : {"a", "b", "nobody"})
      timeline.events.push_back({kind, start_s, length_s, node, "mlx5_1", 1, PortName{"b", "mlx5_1", 1}});
  }
  const RunRecord saved = parse_report(render_json(report), "saved");
  CHECK_THAT(render_html(saved), Mentions(R"(<rect class="event")"));
  CHECK_NOTHROW(coordinator::judge_again(saved));
}

TEST_CASE("a name that is not UTF-8 still gives valid JSON") {
  const RunRecord report = {.nodes = {{.name = "n\xff"}}};
  CHECK(parse_report(render_json(report), "saved").nodes[0].name == "n\uFFFD");
}

TEST_CASE("a write that fails after the run loses no results") {
  const Scratch scratch;
  const Path gone = scratch.path() / "gone";
  const Path rescue = scratch.path() / "rescue";
  const std::vector<Path> paths{gone / "out.json", scratch.path() / "out.csv"};
  for (const Path& folder : {gone, rescue}) std::filesystem::create_directory(folder);
  check_output_paths(paths);
  REQUIRE(std::filesystem::remove(gone));

  const std::string usual = std::filesystem::temp_directory_path();
  setenv("TMPDIR", rescue.c_str(), 1);
  const bool written = write_outputs(full_report(), paths);
  setenv("TMPDIR", usual.c_str(), 1);

  CHECK_FALSE(written);
  CHECK(std::filesystem::exists(paths[1]));
  REQUIRE(list_folder(rescue).size() == 1);
  CHECK(read_report(rescue / list_folder(rescue)[0]).trials.size() == 3);
}

}  // namespace
}  // namespace rdma_probe::report
