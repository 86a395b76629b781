#include "report/export/mooncake_topology.hpp"

#include <fmt/ranges.h>

#include <map>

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
void match_record(Json& json, const MooncakeRecord& record) {
  std::vector<plan::MatchCell> cells;
  cells.reserve(record.endpoints.size());
  for (const MooncakeEndpoint& endpoint : record.endpoints) {
    cells.push_back({endpoint.src_dev, endpoint.dst_dev, endpoint.src_numa, endpoint.dst_numa, endpoint.latency});
  }
  Json matchings = Json::object();
  for (const plan::PartitionMatching& partition : plan::match_per_numa_pair(cells)) {
    const std::string key = fmt::format("{}-{}", partition.source_numa_node, partition.destination_numa_node);
    for (const std::size_t cell : partition.cells) matchings[key].push_back(json["endpoints"][cell]);
  }
  json["partition_matchings"] = std::move(matchings);
}

// A document, with the places of each pair of hosts in it. Its records are kept as text, a fifth the size of a tree.
class Topology {
 public:
  explicit Topology(const Json& document = Json::array()) {
    for (const Json& record : document) {
      places_[{record["src_host"].get<std::string>(), record["dst_host"].get<std::string>()}].push_back(
          records_.size());
      records_.push_back(element_text(record));
    }
  }

  bool has(const MooncakeRecord& record) const { return places_.contains({record.src_host, record.dst_host}); }
  std::string text() const { return records_.empty() ? "[]\n" : fmt::format("[\n{}\n]\n", fmt::join(records_, ",\n")); }

  void put(const MooncakeRecord& record) {
    Json fresh = to_json_value(record);
    // Mooncake's script passes over an endpoint that has no latency, but stops at one whose latency is null.
    for (Json& endpoint : fresh["endpoints"]) endpoint.emplace("bandwidth", nullptr);
    match_record(fresh, record);
    std::vector<std::size_t>& places = places_[{record.src_host, record.dst_host}];
    for (const std::size_t place : places) {
      Json merged = Json::parse(records_[place]);
      merged.update(fresh);
      records_[place] = element_text(std::move(merged));
    }
    if (!places.empty()) return;
    places.push_back(records_.size());
    records_.push_back(element_text(std::move(fresh)));
  }

 private:
  // Indented as in the document.
  static std::string element_text(Json record) {
    Json array;
    array.push_back(std::move(record));
    const std::string text = dump_json(array);
    return text.substr(2, text.size() - 5);
  }

  std::vector<std::string> records_;
  std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> places_;
};

Topology read_topology_if_any(const Path& path) {
  std::error_code error;
  const std::string text = std::filesystem::exists(path, error) ? read_text_file(path, max_topology_bytes) : "";
  return trim(text).empty() ? Topology() : Topology(parse_topology(text, path));
}

}  // namespace

std::string rematch_topology(const Path& path) {
  Json document = parse_topology(read_text_file(path, max_topology_bytes), path);
  for (Json& record : document) match_record(record, from_json_value<MooncakeRecord>(record, ""));
  return dump_json(document);
}

std::string topology_text(const std::vector<MooncakeRecord>& records) {
  Topology document;
  for (const MooncakeRecord& record : records) document.put(record);
  return document.text();
}

void merge_into_topology(const Path& path, const std::vector<MooncakeRecord>& records,
                         const std::function<void(const MooncakeRecord&)>& permit_replacing) {
  const Path target = writable_target(path);
  std::vector<bool> permitted(records.size());
  const auto read_and_ask = [&] {
    Topology document = read_topology_if_any(path);
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (permitted[i] || !document.has(records[i])) continue;
      permit_replacing(records[i]);
      permitted[i] = true;
    }
    return document;
  };
  // First without the lock, so that other exports do not wait while a person decides.
  read_and_ask();
  const FileLock lock(target, Deadline(60s));
  Topology document = read_and_ask();
  for (const MooncakeRecord& record : records) document.put(record);
  write_file_atomically(target, document.text());
}

}  // namespace rdma_probe::report
