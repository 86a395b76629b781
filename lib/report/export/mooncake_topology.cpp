#include "report/export/mooncake_topology.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "plan/matching.hpp"
#include "report/export/file_lock.hpp"
#include "report/output.hpp"

namespace rdma_probe::report {
namespace {

void check_topology_record(const Json& json) {
  MooncakeRecord record;
  read_json_value(json, record);
  for (const char* host : {"src_host", "dst_host"}) {
    if (!json.contains(host) || !json[host].is_string()) throw JsonShapeError{fmt::format("/{}", host), "a machine id"};
  }
  for (std::size_t i = 0; i < record.endpoints.size(); ++i) {
    const auto expect = [i](bool holds, const char* field, const char* expected) {
      if (!holds) throw JsonShapeError{fmt::format("/endpoints/{}/{}", i, field), expected};
    };
    expect(!record.endpoints[i].src_dev.empty(), "src_dev", "a device name");
    expect(!record.endpoints[i].dst_dev.empty(), "dst_dev", "a device name");
    expect(record.endpoints[i].latency.value_or(0) >= 0, "latency", "null or a number that is not negative");
  }
}

Json parse_topology(const std::string& text, const Path& path) {
  Json document = parse_json(text, path.string());
  if (!document.is_array()) {
    throw UsageError("{}: the document should be an array of host pairs, as in Mooncake's cluster-topology.json{}",
                     path.string(),
                     document.contains("schema") ? "; 'rdma-probe export mooncake' makes one of a report" : "");
  }
  for (std::size_t i = 0; i < document.size(); ++i) {
    try {
      check_topology_record(document[i]);
    } catch (const JsonShapeError& error) {
      throw UsageError("{}: /{}{} should be {}", path.string(), i, error.path, error.expected);
    }
  }
  return document;
}

// The matched endpoints are copied whole, with any keys that we do not know.
void match_record(Json& record) {
  std::vector<plan::MatchCell> cells;
  for (const MooncakeEndpoint& endpoint : from_json_value<MooncakeRecord>(record, "").endpoints) {
    cells.push_back({endpoint.src_dev, endpoint.dst_dev, endpoint.src_numa, endpoint.dst_numa, endpoint.latency});
  }
  Json matchings = Json::object();
  for (const plan::PartitionMatching& partition : plan::match_per_numa_pair(cells)) {
    const std::string key = fmt::format("{}-{}", partition.source_numa_node, partition.destination_numa_node);
    for (const std::size_t cell : partition.cells) matchings[key].push_back(record["endpoints"][cell]);
  }
  record["partition_matchings"] = std::move(matchings);
}

bool is_record_of(const Json& json, const MooncakeRecord& record) {
  return json["src_host"] == record.src_host && json["dst_host"] == record.dst_host;
}

bool has_record(const Json& document, const MooncakeRecord& record) {
  return std::any_of(document.begin(), document.end(), [&](const Json& json) { return is_record_of(json, record); });
}

void put_record(Json& document, const MooncakeRecord& record) {
  Json fresh = to_json_value(record);
  // Mooncake's format has null where ours would leave the field out.
  for (Json& endpoint : fresh["endpoints"]) {
    for (const char* figure : {"bandwidth", "latency"}) endpoint.emplace(figure, nullptr);
  }
  match_record(fresh);
  if (!has_record(document, record)) return document.push_back(std::move(fresh));
  for (Json& old : document) {
    if (is_record_of(old, record)) old.update(fresh);
  }
}

Json read_topology_if_any(const Path& path) {
  std::error_code error;
  const std::string text = std::filesystem::exists(path, error) ? read_text_file(path, max_topology_bytes) : "";
  return trim(text).empty() ? Json::array() : parse_topology(text, path);
}

}  // namespace

std::string rematch_topology(const Path& path) {
  Json document = parse_topology(read_text_file(path, max_topology_bytes), path);
  for (Json& record : document) match_record(record);
  return dump_json(document);
}

std::string topology_text(const std::vector<MooncakeRecord>& records) {
  Json document = Json::array();
  for (const MooncakeRecord& record : records) put_record(document, record);
  return dump_json(document);
}

void merge_into_topology(const Path& path, const std::vector<MooncakeRecord>& records,
                         const std::function<void(const MooncakeRecord&)>& permit_replacing) {
  const Path target = writable_target(path);
  std::vector<bool> permitted(records.size());
  const auto read_and_ask = [&] {
    Json document = read_topology_if_any(path);
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (permitted[i] || !has_record(document, records[i])) continue;
      permit_replacing(records[i]);
      permitted[i] = true;
    }
    return document;
  };
  // First without the lock, so that other exports do not wait while a person decides.
  read_and_ask();
  const FileLock lock(target, Deadline(60s));
  Json document = read_and_ask();
  for (const MooncakeRecord& record : records) put_record(document, record);
  write_file_atomically(target, dump_json(document));
}

}  // namespace rdma_probe::report
