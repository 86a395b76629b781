#pragma once

// Slow to compile: include it from the few source files that read or write JSON, never from a header.

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/fields.hpp"
#include "base/files.hpp"

namespace rdma_probe {
inline namespace base {

using Json = nlohmann::ordered_json;

// These throw UsageError with `origin`, the line and the column.
[[noreturn]] void throw_invalid_json(const Json::exception& error, std::string_view origin);
Json parse_json(std::string_view text, std::string_view origin);
Json read_json_file(const Path& path, std::size_t max_bytes);
// Indented by `indent`, or on one line for -1, with a final newline. Invalid UTF-8 is replaced, never an error.
std::string dump_json(const Json& value, int indent = 2);

// A value of the wrong type. The message gains the path to it as the exception passes outwards.
struct JsonShapeError {
  std::string path;
  std::string expected;
};

// Empty optionals are left out: what is not known is absent.
template <class T>
Json to_json_value(const T& value) {
  if constexpr (Record<T>) {
    Json object = Json::object();
    value.visit_fields([&]<class Field>(std::string_view name, const Field& field) {
      if constexpr (!is_optional<Field>) {
        object[std::string(name)] = to_json_value(field);
      } else if (field) {
        object[std::string(name)] = to_json_value(*field);
      }
    });
    return object;
  } else if constexpr (NamedEnum<T>) {
    return name_of(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (requires { typename T::mapped_type; }) {
    Json object = Json::object();
    for (const auto& [key, item] : value) object[key] = to_json_value(item);
    return object;
  } else {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(to_json_value(item));
    return array;
  }
}

template <class T>
void read_json_value(const Json& json, T& value);

template <class T>
void read_json_child(const Json& json, T& value, std::string_view step) {
  try {
    read_json_value(json, value);
  } catch (JsonShapeError& error) {
    error.path.insert(0, fmt::format("/{}", step));
    throw;
  }
}

template <class T>
void read_json_value(const Json& json, T& value) {
  const auto expect = [](bool holds, const char* expected) {
    if (!holds) throw JsonShapeError{"", expected};
  };
  if constexpr (is_optional<T>) {
    read_json_value(json, value.emplace());
  } else if constexpr (Record<T>) {
    expect(json.is_object(), "an object");
    value.visit_fields([&](std::string_view name, auto& field) {
      const auto found = json.find(std::string(name));
      if (found != json.end() && !found->is_null()) read_json_child(*found, field, name);
    });
  } else if constexpr (NamedEnum<T>) {
    const auto known = json.is_string() ? enum_named<T>(json.get_ref<const std::string&>()) : std::nullopt;
    expect(known.has_value(), "one of the known names");
    value = *known;
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    // Some tools write 1.0 for 1.
    const double real = json.is_number_float() ? json.get<double>() : 0.5;
    if (std::abs(real) < 0x1p53 && real == std::floor(real)) {
      return read_json_value(Json(static_cast<std::int64_t>(real)), value);
    }
    expect(json.is_number_unsigned() ? std::in_range<T>(json.get<std::uint64_t>())
                                     : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>()),
           "a whole number in range");
    value = json.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    expect(json.is_number(), "a number");
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    expect(json.is_string(), "a string");
    value = json.get<std::string>();
  } else if constexpr (requires { typename T::mapped_type; }) {
    expect(json.is_object(), "an object");
    for (const auto& item : json.items()) read_json_child(item.value(), value[item.key()], item.key());
  } else {
    expect(json.is_array(), "an array");
    value.resize(json.size());
    for (std::size_t i = 0; i < json.size(); ++i) read_json_child(json[i], value[i], std::to_string(i));
  }
}

// Unknown keys are passed over; missing and null ones keep their defaults. Throws UsageError with the place.
template <class T>
T from_json_value(const Json& json, std::string_view origin) {
  T value{};
  try {
    read_json_value(json, value);
  } catch (const JsonShapeError& error) {
    throw UsageError("{}: {} should be {}", origin, error.path.empty() ? "the document" : error.path, error.expected);
  }
  return value;
}

}  // namespace base
}  // namespace rdma_probe
