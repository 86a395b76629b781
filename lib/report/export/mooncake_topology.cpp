#include "report/export/mooncake_topology.hpp"

#include <map>
#include <set>

#include "base/json.hpp"
#include "fabric/matching.hpp"
#include "report/export/file_lock.hpp"
#include "report/output.hpp"

namespace rdma_probe::report {
namespace {

using Hosts = std::pair<std::string, std::string>;
using Write = std::function<void(JsonWriter&)>;

Hosts hosts_of(const Json& json) { return {json_string(json["src_host"]), json_string(json["dst_host"])}; }

MooncakeRecord checked_record(const Json& json) {
  MooncakeRecord record;
  read_json_value(json, record);
  for (const char* host : {"src_host", "dst_host"}) {
    if (!json_member(json, host).IsString()) throw JsonShapeError{fmt::format("/{}", host), "a machine id"};
  }
  for (std::size_t i = 0; i < record.endpoints.size(); ++i) {
    const auto expect = [i](bool holds, const char* field, const char* expected) {
      if (!holds) throw JsonShapeError{fmt::format("/endpoints/{}/{}", i, field), expected};
    };
    expect(!record.endpoints[i].src_dev.empty(), "src_dev", "a device name");
    expect(!record.endpoints[i].dst_dev.empty(), "dst_dev", "a device name");
    expect(record.endpoints[i].latency.value_or(0) >= 0, "latency", "null or a number that is not negative");
  }
  return record;
}

JsonDocument parse_topology(const std::string& text, const Path& path) {
  JsonDocument document = parse_json(text, path.string());
  if (!document.IsArray()) {
    throw UsageError(
        "{}: the document should be an array of host pairs, as in Mooncake's cluster-topology.json{}", path.string(),
        json_member(document, "schema").IsNull() ? "" : "; 'rdma-probe export mooncake' makes one of a report");
  }
  for (rapidjson::SizeType i = 0; i < document.Size(); ++i) {
    try {
      checked_record(document[i]);
    } catch (const JsonShapeError& error) {
      throw UsageError("{}: /{}{} should be {}", path.string(), i, error.path, error.expected);
    }
  }
  return document;
}

// The value of partition_matchings. `write_endpoint` takes an index into the record's endpoints.
void write_matchings(JsonWriter& json, const MooncakeRecord& record,
                     const std::function<void(JsonWriter&, std::size_t)>& write_endpoint) {
  std::vector<fabric::MatchCell> cells;
  cells.reserve(record.endpoints.size());
  for (const MooncakeEndpoint& endpoint : record.endpoints)
    cells.push_back({endpoint.src_dev, endpoint.dst_dev, endpoint.src_numa, endpoint.dst_numa, endpoint.latency});
  json.value(Members{[&](auto&& member) {
    for (const fabric::PartitionMatching& partition : fabric::match_per_numa_pair(cells)) {
      if (partition.cells.empty()) continue;
      member(fmt::format("{}-{}", partition.source_numa_node, partition.destination_numa_node),
             each_of(partition.cells, write_endpoint));
    }
  }});
}

// The object `old`, if it is one, with these members in place of its own or after them.
void write_updated(JsonWriter& json, const Json& old, const std::vector<std::pair<const char*, Write>>& fresh) {
  json.value(Members{[&](auto&& member) {
    const Json none(rapidjson::kObjectType);
    const Json& object = old.IsObject() ? old : none;
    for (const auto& item : object.GetObject()) {
      const auto found = std::find_if(fresh.begin(), fresh.end(), [&](auto& each) { return item.name == each.first; });
      member(
          json_string(item.name),
          found != fresh.end() ? found->second : [&](JsonWriter&) { write_json(json, item.value); });
    }
    for (const auto& [name, write] : fresh) {
      if (!object.HasMember(name)) member(name, write);
    }
  }});
}

// Mooncake's script passes over an endpoint that has no latency, but stops at one whose latency is null.
void write_endpoint(JsonWriter& json, const MooncakeEndpoint& endpoint) {
  json.value(Members{[&](auto&& member) {
    endpoint.visit_fields(member);
    if (!endpoint.bandwidth) member("bandwidth", [&](JsonWriter&) { json.literal("null"); });
  }});
}

void write_record(JsonWriter& json, const Json& old, const MooncakeRecord& record) {
  const auto write_matched = [&](JsonWriter&, std::size_t index) { write_endpoint(json, record.endpoints[index]); };
  write_updated(json, old,
                {{"src_host", [&](JsonWriter&) { json.value(record.src_host); }},
                 {"dst_host", [&](JsonWriter&) { json.value(record.dst_host); }},
                 {"endpoints", each_of(record.endpoints, write_endpoint)},
                 {"partition_matchings", [&](JsonWriter&) { write_matchings(json, record, write_matched); }}});
}

// The old document, with each record in place of those of its hosts, or else at the end.
std::string merged_text(const Json& old, const std::vector<MooncakeRecord>& records) {
  std::map<Hosts, const MooncakeRecord*> fresh;
  for (const MooncakeRecord& record : records) fresh[{record.src_host, record.dst_host}] = &record;
  std::vector<std::pair<const Json*, Hosts>> entries;
  std::set<Hosts> placed;
  for (const Json& record : old.GetArray()) placed.insert(entries.emplace_back(&record, hosts_of(record)).second);
  const Json none;
  for (const MooncakeRecord& record : records) {
    if (const auto [hosts, is_new] = placed.emplace(record.src_host, record.dst_host); is_new)
      entries.emplace_back(&none, *hosts);
  }
  return json_text(each_of(entries, [&](JsonWriter& json, const auto& entry) {
    const auto found = fresh.find(entry.second);
    found != fresh.end() ? write_record(json, *entry.first, *found->second) : write_json(json, *entry.first);
  }));
}

}  // namespace

std::string rematch_topology(const Path& path) {
  const JsonDocument document = parse_topology(read_text_file(path, max_topology_bytes), path);
  return json_text(each_of(document.GetArray(), [](JsonWriter& json, const Json& old) {
    // The matched endpoints are copied whole, with any keys that we do not know.
    const auto copy = [&](JsonWriter&, std::size_t index) { write_json(json, old["endpoints"].Begin()[index]); };
    write_updated(json, old,
                  {{"partition_matchings", [&](JsonWriter&) { write_matchings(json, checked_record(old), copy); }}});
  }));
}

std::string topology_text(const std::vector<MooncakeRecord>& records) {
  return merged_text(Json(rapidjson::kArrayType), records);
}

void merge_into_topology(const Path& path, const std::vector<MooncakeRecord>& records,
                         const std::function<void(const MooncakeRecord&)>& permit_replacing) {
  const Path target = writable_target(path);
  std::vector<bool> permitted(records.size());
  const auto read_and_ask = [&] {
    std::error_code error;
    const std::string text = std::filesystem::exists(path, error) ? read_text_file(path, max_topology_bytes) : "";
    JsonDocument document = parse_topology(trim(text).empty() ? "[]" : text, path);
    std::set<Hosts> known;
    for (const Json& record : document.GetArray()) known.insert(hosts_of(record));
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (permitted[i] || !known.contains({records[i].src_host, records[i].dst_host})) continue;
      permit_replacing(records[i]);
      permitted[i] = true;
    }
    return document;
  };
  // First without the lock, so that other exports do not wait while a person decides.
  read_and_ask();
  const FileLock lock(target, Deadline(60s));
  write_file_atomically(target, merged_text(read_and_ask(), records));
}

}  // namespace rdma_probe::report
