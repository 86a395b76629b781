#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "node/counters.hpp"
#include "report/json_cursor.hpp"
#include "report/json_file.hpp"

namespace rdma_probe::report {
namespace {

// The parts of the document whose shape differs from the model's. Names of kinds are read as text, so that an unknown
// one is no error.
struct StoredAddress {
  std::optional<int> gid_index;
  std::string address;
  std::string address_type;
  RDMA_PROBE_FIELDS(gid_index, address, address_type)
};

struct StoredEnd {
  std::optional<std::string> node;
  std::optional<std::string> device;
  int port = 1;
  std::optional<int> gid_index;
  std::string address;
  std::optional<int> cpu;
  std::optional<int> buffer_numa_node;
  std::string limit;
  std::optional<GpuUse> gpu;
  std::optional<double> foreign_gbps;
  RDMA_PROBE_FIELDS(node, device, port, gid_index, address, cpu, buffer_numa_node, limit, gpu, foreign_gbps)
};

struct StoredCounters {
  std::map<std::string, std::uint64_t> client;
  std::map<std::string, std::uint64_t> server;
  RDMA_PROBE_FIELDS(client, server)
};

struct StoredKind {
  std::string test;
  std::string transport = "rc";
  std::string purpose = "measure";
  std::string status = "ok";
  RDMA_PROBE_FIELDS(test, transport, purpose, status)
};

struct StoredResult {
  StoredEnd server;
  StoredEnd client;
  std::optional<std::uint64_t> size_bytes;
  std::uint32_t qps = 1;
  std::uint32_t round = 0;
  std::optional<std::uint32_t> rail;
  bool matched = false;
  bool retest = false;
  bool shares_nic = false;
  std::optional<double> at_s;
  std::string error;
  std::string error_kind;
  std::string error_side;
  StoredCounters counters;
  std::optional<double> bandwidth_gbps;
  std::optional<double> message_rate_mpps;
  std::optional<LatencyFigures> latency_us;
  std::optional<double> uncertainty_percent;
  std::optional<bool> steady;
  std::optional<WorstInterval> worst_interval;
  std::optional<std::uint64_t> verified_bytes;
  std::optional<int> mtu_bytes;
  std::uint64_t messages = 0;
  double duration_s = 0;
  std::vector<std::string> notes;
  bool client_listens = false;
  std::vector<std::uint16_t> flow_labels;
  std::uint16_t listener_port = 0;
  std::vector<FlowResult> flows;
  RDMA_PROBE_FIELDS(server, client, size_bytes, qps, round, rail, matched, retest, shares_nic, at_s, error, error_kind,
                    error_side, counters, bandwidth_gbps, message_rate_mpps, latency_us, uncertainty_percent, steady,
                    worst_interval, verified_bytes, mtu_bytes, messages, duration_s, notes, client_listens, flow_labels,
                    listener_port, flows)
};

struct StoredRun {
  std::string mode;
  std::optional<std::string> verdict;
  std::optional<std::string> version;
  std::optional<std::string> finished_at;
  std::uint32_t rounds = 0;
  std::vector<Finding> findings;
  std::vector<Finding> warnings;
  RDMA_PROBE_FIELDS(mode, verdict, version, finished_at, rounds, findings, warnings)
};

// Two records whose fields share one object.
template <class First, class Second>
struct Joined {
  First first;
  Second second;

  template <class Visitor>
  void visit_fields(Visitor&& visitor) {
    first.visit_fields(visitor);
    second.visit_fields(visitor);
  }
  template <class Visitor>
  void visit_fields(Visitor&& visitor) const {
    first.visit_fields(visitor);
    second.visit_fields(visitor);
  }
};

struct StoredDevices {
  std::vector<Joined<ReportDevice, StoredAddress>> devices;
  RDMA_PROBE_FIELDS(devices)
};

template <class T>
T stored(const Json& json) {
  T value{};
  read_json_value(json, value);
  return value;
}

template <class T>
T stored(JsonCursor& json) {
  T value{};
  if (!json.read_plain(value)) read_json_value(json.tree(), value);
  return value;
}

template <NamedEnum Enum>
std::optional<Enum> kind_named(std::string_view name) {
  const auto exact = enum_named<Enum>(name);
  return exact || name.empty() ? exact : enum_named<Enum>(to_lower(trim(name)));
}

// Takes each element of the long lists as soon as the parser has it, so that a large report is never one document tree.
class ReportReader {
 public:
  ReportReader(std::string_view origin, const Keep& keep, const ReportText* file)
      : origin_(origin), keep_(keep), file_(file) {}

  Report read(std::string_view text) {
    const Json rest = parse_taking_lists(JsonCursor(text, origin_));
    check_schema(rest);
    refuse_damage();
    take_run(rest);
    if (results_put_off_) take_list(*results_put_off_, "results");
    refuse_damage();
    if (passed_over_ > 0) {
      report_.run.notes.push_back(
          fmt::format("Results that this release does not understand were passed over: {}.", passed_over_));
    }
    note_unlisted_nodes();
    return std::move(report_);
  }

 private:
  // The document with its long lists left empty.
  Json parse_taking_lists(JsonCursor json) {
    Json rest;
    const auto take_member = [&](std::string_view name) {
      const bool is_list = std::count(lists_.begin(), lists_.end(), name) > 0 && json.peek() == '[';
      rest[std::string(name)] = is_list ? Json::array() : json.tree();
      if (is_list && name == "results" && keep_.results_last) {
        results_put_off_ = json;
        for_each_element(json, [&](std::size_t) { json.pass_over(); });
      } else if (is_list) {
        take_list(json, name);
      }
      return true;
    };
    if (json.peek() != '{') {
      json.tree();
    } else if (!json.members(take_member)) {
      json.refuse();
    }
    if (json.peek() != '\0') json.refuse();
    return rest;
  }

  template <class Take>
  void for_each_element(JsonCursor& json, Take take) {
    constexpr std::size_t elements_in_memory = 1024;
    std::size_t index = 0;
    const bool whole = json.elements([&] {
      take(index);
      if (++index % elements_in_memory == 0 && file_ != nullptr) file_->release_pages();
      return true;
    });
    if (!whole) json.refuse();
    if (file_ != nullptr) file_->release_pages();
  }

  // Damage waits until the schema is known: the wrong kind of file deserves a different message.
  void take_list(JsonCursor& json, std::string_view list) {
    const std::size_t bytes_at_start = json.bytes_left();
    for_each_element(json, [&](std::size_t index) {
      try {
        take_element(json, list);
      } catch (const JsonShapeError& error) {
        if (!damage_) damage_ = {fmt::format("/{}/{}{}", list, index, error.path), error.expected};
      }
      // Growing would for a moment hold the trials twice, while room that is never written costs nothing.
      constexpr std::size_t sample = 4096;
      if (std::vector<Trial>& trials = report_.assessment.trials; list == "results" && trials.size() == sample)
        trials.reserve(sample * bytes_at_start / (bytes_at_start - json.bytes_left()));
    });
  }

  void take_element(JsonCursor& json, std::string_view list) {
    if (list == "nodes") return take_node(json);
    if (list == "inventories") return take_inventory(json);
    if (list == "events") return events_.push_back(stored<Event>(json));
    if (list == "series") return series_.push_back(stored<RateSeries>(json));
    take_result(json, list);
  }

  void refuse_damage() const {
    if (damage_) throw UsageError("{}: {} should be {}", origin_, damage_->path, damage_->expected);
  }

  void check_schema(const Json& rest) const {
    const auto schema = rest.is_object() ? rest.find("schema") : rest.end();
    if (schema == rest.end() || !schema->is_string()) {
      throw UsageError("{} is not a report: it has no \"schema\"; save one with --rdma-output=FILE.json", origin_);
    }
    if (schema->get<std::string>() != report_schema) {
      throw UsageError("{} has the schema '{}', and this release reads reports of '{}'", origin_,
                       schema->get<std::string>().substr(0, 80), report_schema);
    }
  }

  void take_run(const Json& rest) {
    for (const char* list : {"nodes", "results"}) {
      if (!rest.contains(list) || !rest[list].is_array()) throw UsageError("{}: /{} should be an array", origin_, list);
    }
    auto run = from_json_value<StoredRun>(rest, origin_);
    if (!run.verdict) throw UsageError("{}: /verdict is missing", origin_);
    report_.run = from_json_value<RunFacts>(rest, origin_);
    report_.version = run.version;
    report_.finished_at = run.finished_at;
    Assessment& assessment = report_.assessment;
    assessment.mode = known_or(run.mode, Mode::scan, "mode");
    assessment.verdict = known_or(*run.verdict, Verdict::untested, "verdict");
    assessment.rounds = run.rounds;
    assessment.findings = std::move(run.findings);
    assessment.warnings = std::move(run.warnings);
    assessment.timeline = from_json_value<Timeline>(rest, origin_);
    assessment.timeline.events = std::move(events_);
    assessment.timeline.series = std::move(series_);
    take_judges_inputs(rest);
  }

  // Only the judge needs these. Where a later release has put something unknown in them, the rest is still of use.
  void take_inventory(JsonCursor& json) {
    try {
      std::vector<InventoryNic>& nics = report_.inventories.emplace_back(stored<Inventory>(json)).nics;
      for (InventoryNic& entry : nics) {
        if (entry.switch_port && entry.switch_port->switches.empty()) entry.switch_port.reset();
      }
      if (!keep_.evidence) std::erase_if(nics, [](const InventoryNic& entry) { return !entry.switch_port; });
      nics.shrink_to_fit();
    } catch (const JsonShapeError&) {
      report_.inventories.emplace_back();
    }
  }

  void take_judges_inputs(const Json& rest) {
    if (!rest.contains("settings")) return;
    Assessment& assessment = report_.assessment;
    if (rest.contains("policy"))
      assessment.policy = from_json_value<Policy>(rest["policy"], fmt::format("{}: /policy", origin_));
    assessment.policy.visit_fields([&](std::string_view name, double value) {
      const auto [above, most] = policy_range(name);
      if (value <= above || value > most)
        throw UsageError("{}: /policy/{} should be above {} and at most {}", origin_, name, above, most);
    });
    try {
      assessment.settings = stored<PlanSettings>(rest["settings"]);
    } catch (const JsonShapeError&) {
      report_.inventories.clear();
    }
  }

  // A name that was retyped in one place makes two nodes of one.
  void note_unlisted_nodes() {
    for (std::uint32_t node = 0; node < report_.nodes.size(); ++node) {
      if (listed_nodes_.contains(node)) continue;
      report_.run.notes.push_back(
          fmt::format("Results name nodes that the report does not list, such as '{}'.", report_.nodes[node].name));
      return;
    }
  }

  template <class Enum>
  Enum known_or(const std::string& name, Enum fallback, std::string_view what) {
    if (const auto known = kind_named<Enum>(name)) return *known;
    report_.run.notes.push_back(
        fmt::format("The {} '{}' is unknown to this release, and is shown as {}.", what, name, name_of(fallback)));
    return fallback;
  }

  std::uint32_t node_named(const std::string& name) {
    const auto [place, added] = node_indexes_.try_emplace(name, report_.nodes.size());
    if (added) report_.nodes.push_back({.name = name});
    return place->second;
  }

  NicRef nic_named(std::uint32_t node, const std::string& name, int port) {
    auto& devices = report_.nodes[node].devices;
    const auto same = [&](const ReportDevice& device) { return device.port == port && device.name == name; };
    const auto index = std::find_if(devices.begin(), devices.end(), same) - devices.begin();
    if (index == std::ssize(devices)) devices.push_back({.name = name, .port = port});
    return {node, static_cast<std::uint32_t>(index)};
  }

  void take_node(JsonCursor& json) {
    auto [facts, list] = stored<Joined<ReportNode, StoredDevices>>(json);
    if (facts.name.empty()) throw JsonShapeError{"/name", "the node's name"};
    const std::uint32_t node = node_named(facts.name);
    facts.devices = std::move(report_.nodes[node].devices);
    facts.devices.reserve(list.devices.size());
    report_.nodes[node] = std::move(facts);
    listed_nodes_.insert(node);
    for (auto& [listed, address] : list.devices) {
      const NicRef nic = nic_named(node, listed.name, listed.port);
      ReportDevice& device = report_.nodes[node].devices[nic.nic];
      listed.addresses = std::move(device.addresses);
      device = std::move(listed);
      if (const auto index = adopt(device, address.address, address.gid_index)) {
        device.addresses[*index].type = address.address_type;
      }
    }
  }

  static std::optional<std::uint32_t> adopt(ReportDevice& device, const std::string& text, std::optional<int> gid) {
    if (text.empty() && !gid) return std::nullopt;
    return device.use_address({.text = text, .gid_index = gid});
  }

  NicRef take_end(StoredEnd& end, std::map<std::string, std::uint64_t>& counters, EndFacts& facts) {
    const NicRef nic = nic_named(node_named(end.node.value_or("")), end.device.value_or(""), end.port);
    facts = {.address = adopt(report_.nodes[nic.node].devices[nic.nic], end.address, end.gid_index),
             .cpu = end.cpu,
             .buffer_numa_node = end.buffer_numa_node,
             .limit = kind_named<Limit>(end.limit),
             .gpu = std::move(end.gpu),
             .foreign_gbps = end.foreign_gbps,
             .counters = std::move(counters)};
    return nic;
  }

  static Outcome outcome_of(StoredResult& result, bool failed) {
    Outcome outcome{.bandwidth_gbps = result.bandwidth_gbps,
                    .message_rate_mpps = result.message_rate_mpps,
                    .latency_us = result.latency_us,
                    .uncertainty_percent = result.uncertainty_percent,
                    .steady = result.steady,
                    .worst_interval = result.worst_interval,
                    .verified_bytes = result.verified_bytes,
                    .mtu_bytes = result.mtu_bytes,
                    .messages = result.messages,
                    .duration_s = result.duration_s,
                    .at_s = result.at_s,
                    .notes = std::move(result.notes),
                    .flows = {std::move(result.flow_labels), result.listener_port},
                    .flow_results = std::move(result.flows)};
    if (failed) {
      outcome.failure = {kind_named<FailureKind>(result.error_kind).value_or(FailureKind::broken),
                         kind_named<Side>(result.error_side), std::move(result.error)};
    }
    return outcome;
  }

  void drop_traffic_counters(EndFacts& facts) {
    std::erase_if(facts.counters, [this](const auto& counter) {
      const auto [known, added] = tells_of_trouble_.try_emplace(counter.first);
      if (added) known->second = node::tells_of_trouble(node::counter_meaning(counter.first).kind);
      return !known->second;
    });
  }

  void keep_result(Trial& trial) {
    if (keep_.take_result) return keep_.take_result(report_, trial);
    if (!keep_.evidence) {
      drop_traffic_counters(trial.outcome.client);
      drop_traffic_counters(trial.outcome.server);
    }
    report_.assessment.trials.push_back(std::move(trial));
  }

  void take_result(JsonCursor& json, std::string_view list) {
    Joined<StoredKind, StoredResult> fields;
    StoredKind& kind = fields.first;
    StoredResult& result = fields.second;
    // A result of an unknown kind may have any shape.
    const bool plain = json.read_plain(fields);
    const Json tree = plain ? Json() : json.tree();
    if (!plain) kind = stored<StoredKind>(tree);
    const auto test = kind_named<Test>(kind.test);
    const auto transport = kind_named<Transport>(kind.transport);
    const auto named_purpose = kind_named<Purpose>(kind.purpose);
    const bool named_retest = !named_purpose && to_lower(trim(kind.purpose)) == "retest";
    const auto purpose = named_retest ? Purpose::measure : named_purpose;
    const std::string status = to_lower(trim(kind.status));
    const bool known = test && transport && purpose && (status == "ok" || status == "failed");
    if (!plain && known) result = stored<StoredResult>(tree);
    if (!known || !result.server.node || !result.server.device || !result.client.node || !result.client.device) {
      ++passed_over_;
      return;
    }
    Trial trial{.outcome = outcome_of(result, status == "failed"),
                .round = result.round,
                .rail = result.rail,
                .matched = result.matched};
    trial.measurement = {.server = take_end(result.server, result.counters.server, trial.outcome.server),
                         .client = take_end(result.client, result.counters.client, trial.outcome.client),
                         .test = *test,
                         .transport = *transport,
                         .purpose = *purpose,
                         .qps = result.qps,
                         .size_bytes = result.size_bytes.value_or(default_size_bytes(*test)),
                         .retest = result.retest || named_retest,
                         .shares_nic = result.shares_nic,
                         .client_listens = result.client_listens};
    if (list == "results") {
      keep_result(trial);
    } else if (keep_.evidence) {
      report_.assessment.reach_checks.push_back(std::move(trial));
    }
  }

  static constexpr std::array<std::string_view, 6> lists_{"nodes",       "results", "reach_checks",
                                                          "inventories", "events",  "series"};

  std::string_view origin_;
  const Keep& keep_;
  const ReportText* file_;
  Report report_;
  std::vector<Event> events_;
  std::vector<RateSeries> series_;
  std::unordered_map<std::string, std::uint32_t> node_indexes_;
  std::unordered_set<std::uint32_t> listed_nodes_;
  std::unordered_map<std::string, bool> tells_of_trouble_;
  std::optional<JsonCursor> results_put_off_;
  std::size_t passed_over_ = 0;
  std::optional<JsonShapeError> damage_;
};

}  // namespace

Report parse_report(std::string_view text, std::string_view origin) {
  return ReportReader(origin, {}, nullptr).read(text);
}

Report read_report(const ReportText& file, const Keep& keep) {
  return ReportReader(file.path().native(), keep, &file).read(file.text());
}

Report read_report(const Path& path, const Keep& keep) { return read_report(ReportText(path), keep); }

}  // namespace rdma_probe::report
