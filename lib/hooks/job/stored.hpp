#pragma once

#include <optional>

#include "base/json.hpp"
#include "job/root_files.hpp"

namespace rdma_probe::job {

// One of our own state files, as a record with a `schema` field. Absent if it is damaged or of another schema.
template <class T>
std::optional<T> parse_stored(std::string_view text) {
  try {
    if (json_string(json_member(parse_json_if_valid(text), "schema")) != T{}.schema) return std::nullopt;
    return from_json_text<T>(text, "stored state");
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
  return json_text(record, json_on_one_line);
}

}  // namespace rdma_probe::job
