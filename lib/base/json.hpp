#pragma once

#include <rapidjson/document.h>

#include <cmath>
#include <functional>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {

using Json = rapidjson::Value;
using JsonDocument = rapidjson::Document;

// Throws UsageError with `origin`, the line and the column.
JsonDocument parse_json(std::string_view text, std::string_view origin);
// Null where the text is not JSON.
JsonDocument parse_json_if_valid(std::string_view text);
void write_json(JsonWriter& writer, const Json& json);
// Each of these gives a neutral value for a member that is missing or of another type.
const Json& json_member(const Json& object, const char* name);
inline std::string json_string(const Json& json) {
  return json.IsString() ? std::string(json.GetString(), json.GetStringLength()) : "";
}

// For an object that is too large to hold as one tree. The values last only for the call.
struct JsonPieces {
  std::function<bool(std::string_view name)> wants;  // the other members are only checked to be JSON
  // An array is given empty, and its items follow.
  std::function<void(std::string_view name, const Json& json)> take_member;
  std::function<void(std::string_view name, std::size_t index, const Json& json)> take_item;
  std::function<void()> after_some_items;  // wanted or not
};
// Throws as parse_json() does.
void parse_json_in_pieces(std::string_view text, std::string_view origin, const JsonPieces& pieces);

// A value of the wrong type. The path to it grows as the exception passes outwards.
struct JsonShapeError {
  std::string path;
  std::string expected;

  [[noreturn]] void refuse(std::string_view origin) const {
    throw UsageError("{}: {} should be {}", origin, path.empty() ? "the document" : path, expected);
  }
};

// Unknown members are passed over, and missing and null ones keep their values. So an optional enum is absent where
// its name is unknown. A string_view points into `json`.
template <class T>
void read_json_value(const Json& json, T& value);

template <class T, class Step>
void read_json_child(const Json& json, T& value, const Step& step) {
  try {
    read_json_value(json, value);
  } catch (JsonShapeError& error) {
    error.path.insert(0, fmt::format("/{}", step));
    throw;
  }
}

// Finds the members of an object. They mostly come in the order in which they are asked for.
class MemberFinder {
 public:
  explicit MemberFinder(const Json& object);
  const Json* find(std::string_view name);

 private:
  Json::ConstMemberIterator begin_, end_, next_;
  std::uint64_t name_bits_ = 0;  // one bit for each name, which spares most searches for an absent one
};

template <NamedEnum Enum>
std::optional<Enum> enum_in_any_case(std::string_view name) {
  const auto exact = enum_named<Enum>(name);
  return exact ? exact : enum_named<Enum>(to_lower(trim(name)));
}

template <class T>
void read_json_value(const Json& json, T& value) {
  const auto expect = [](bool holds, const char* expected) {
    if (!holds) throw JsonShapeError{"", expected};
  };
  const auto text = [&] {
    expect(json.IsString(), "a string");
    return std::string_view(json.GetString(), json.GetStringLength());
  };
  if constexpr (requires { enum_names(*value); }) {
    value = enum_in_any_case<typename T::value_type>(text());
  } else if constexpr (is_optional<T>) {
    read_json_value(json, value.emplace(typename T::value_type{}));
  } else if constexpr (requires { value.member; }) {
    read_json_value(json, value.member);
  } else if constexpr (Record<T>) {
    expect(json.IsObject(), "an object");
    value.visit_fields([members = MemberFinder(json)](std::string_view name, auto&& field) mutable {
      if (const Json* found = members.find(name)) read_json_child(*found, field, name);
    });
  } else if constexpr (NamedEnum<T>) {
    const auto known = enum_in_any_case<T>(text());
    expect(known.has_value(), "one of the known names");
    value = known.value_or(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json.IsBool(), "true or false");
    value = json.GetBool();
  } else if constexpr (std::is_integral_v<T>) {
    // Some tools write 1.0 for 1.
    const double real = json.IsNumber() ? json.GetDouble() : 0.5;
    const bool whole = json.IsInt64() || (std::abs(real) < 0x1p53 && real == std::floor(real));
    const std::int64_t number = json.IsInt64() ? json.GetInt64() : whole ? static_cast<std::int64_t>(real) : 0;
    expect(json.IsUint64() ? std::in_range<T>(json.GetUint64()) : whole && std::in_range<T>(number),
           "a whole number in range");
    value = json.IsUint64() ? static_cast<T>(json.GetUint64()) : static_cast<T>(number);
  } else if constexpr (std::is_floating_point_v<T>) {
    expect(json.IsNumber(), "a number");
    value = json.GetDouble();
  } else if constexpr (std::is_constructible_v<T, std::string_view>) {
    value = T(text());
  } else if constexpr (requires { typename T::mapped_type; }) {
    expect(json.IsObject(), "an object");
    for (const auto& item : json.GetObject())
      read_json_child(item.value, value[json_string(item.name)], item.name.GetString());
  } else {
    expect(json.IsArray(), "an array");
    value.resize(json.Size());
    for (rapidjson::SizeType i = 0; i < json.Size(); ++i) read_json_child(json[i], value[i], i);
  }
}

// Throws UsageError with the place of any damage.
template <class T>
T from_json_text(std::string_view text, std::string_view origin) {
  T value{};
  try {
    read_json_value(parse_json(text, origin), value);
  } catch (const JsonShapeError& error) {
    error.refuse(origin);
  }
  return value;
}

template <class T>
T read_json_file(const Path& path, std::size_t max_bytes) {
  return from_json_text<T>(read_text_file(path, max_bytes), path.native());
}

}  // namespace base
}  // namespace rdma_probe
