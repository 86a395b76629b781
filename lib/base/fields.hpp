#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// Lists a struct's fields once, inside the struct, for both JSON and the wire:
//   struct Gpu { std::string pci; int minor; RDMA_PROBE_FIELDS(pci, minor) };
#define RDMA_PROBE_FIELDS(...)                                    \
  static constexpr std::string_view field_names = #__VA_ARGS__;   \
  template <class Visitor>                                        \
  void visit_fields(Visitor&& visitor) {                          \
    ::rdma_probe::visit_named<field_names>(visitor, __VA_ARGS__); \
  }                                                               \
  template <class Visitor>                                        \
  void visit_fields(Visitor&& visitor) const {                    \
    ::rdma_probe::visit_named<field_names>(visitor, __VA_ARGS__); \
  }

// Names an enum's values, in order from 0, beside the enum:
//   enum class Side { client, server };
//   RDMA_PROBE_ENUM_NAMES(Side, "client", "server")
#define RDMA_PROBE_ENUM_NAMES(Enum, ...) \
  constexpr auto enum_names(Enum) { return std::to_array<std::string_view>({__VA_ARGS__}); }

namespace rdma_probe {
inline namespace base {

template <std::size_t Count>
constexpr std::array<std::string_view, Count> split_names(std::string_view list) {
  std::array<std::string_view, Count> names;
  for (std::string_view& name : names) {
    name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.find_first_not_of(", ", name.size()), list.size()));
  }
  return names;
}

template <const std::string_view& List, class Visitor, class... Fields>
void visit_named(Visitor& visitor, Fields&... fields) {
  static constexpr auto names = split_names<sizeof...(Fields)>(List);
  const std::string_view* name = names.data();
  (visitor(*name++, fields), ...);
}

struct IgnoreFields {
  template <class T>
  void operator()(std::string_view, const T&) const {}
};

template <class T>
concept Record = requires(const T& record) {
  record.visit_fields(IgnoreFields{});
};

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) {
  enum_names(value);
};

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_names(value)[static_cast<std::size_t>(value)];
}

template <NamedEnum Enum>
constexpr std::optional<Enum> enum_named(std::string_view name) {
  const auto names = enum_names(Enum{});
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

// For a table of traits that an enum's values index.
template <class Row, std::size_t Count, class Enum>
constexpr bool has_a_row_for_each(const std::array<Row, Count>& table, Enum Row::*key) {
  for (std::size_t i = 0; i < Count; ++i) {
    if (static_cast<std::size_t>(table[i].*key) != i) return false;
  }
  return Count == enum_names(Enum{}).size();
}

// A value of an enum to which a later release may add. A name that this release does not know is kept as it is.
template <NamedEnum Enum>
class Open {
 public:
  Open() = default;
  Open(Enum value) : name_(name_of(value)) {}
  explicit Open(std::string_view name) : name_(name) {}

  const std::string& name() const { return name_; }
  std::optional<Enum> known() const { return enum_named<Enum>(name_); }
  bool operator==(Enum value) const { return name_ == name_of(value); }

 private:
  std::string name_;
};

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

}  // namespace base
}  // namespace rdma_probe
