#pragma once

// Slow to compile, like base/json.hpp: for source files only.

#include <optional>

#include "base/json.hpp"
#include "job/root_files.hpp"

namespace rdma_probe::job {

// One of our own state files, as a record with a `schema` field. Absent if it is damaged or of another schema.
template <class T>
std::optional<T> parse_stored(std::string_view text) {
  try {
    const Json json = parse_json(text, "stored state");
    const auto schema = json.find("schema");
    if (schema == json.end() || *schema != T{}.schema) return std::nullopt;
    return from_json_value<T>(json, "stored state");
  } catch (const Error&) {
    return std::nullopt;
  }
}

template <class T>
std::optional<T> load_stored(const Path& path) {
  const auto text = read_attribute(path);
  return text ? parse_stored<T>(*text) : std::nullopt;
}

template <class T>
std::string stored_text(const T& record) {
  return dump_json(to_json_value(record), -1);
}

}  // namespace rdma_probe::job
