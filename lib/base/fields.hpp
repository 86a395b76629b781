#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

// Lists a struct's fields once, inside the struct, for both JSON and the wire:
//   struct Gpu { std::string pci; int minor; RDMA_PROBE_FIELDS(pci, minor) };
#define RDMA_PROBE_FIELDS(...)                                     \
  template <class Visitor>                                         \
  void visit_fields(Visitor&& visitor) {                           \
    ::rdma_probe::visit_named(visitor, #__VA_ARGS__, __VA_ARGS__); \
  }                                                                \
  template <class Visitor>                                         \
  void visit_fields(Visitor&& visitor) const {                     \
    ::rdma_probe::visit_named(visitor, #__VA_ARGS__, __VA_ARGS__); \
  }

// Names an enum's values, in order from 0, beside the enum:
//   enum class Side { client, server };
//   RDMA_PROBE_ENUM_NAMES(Side, "client", "server")
#define RDMA_PROBE_ENUM_NAMES(Enum, ...) \
  constexpr auto enum_names(Enum) { return std::to_array<std::string_view>({__VA_ARGS__}); }

namespace rdma_probe {
inline namespace base {

template <class Visitor, class... Fields>
void visit_named(Visitor& visitor, std::string_view names, Fields&... fields) {
  // A visitor that takes only the field does not pay for splitting the names.
  if constexpr (requires { Visitor::ignores_names; }) {
    (visitor(fields), ...);
  } else {
    const auto next_name = [&names] {
      const std::string_view name = names.substr(0, names.find(','));
      names.remove_prefix(std::min(names.find_first_not_of(", ", name.size()), names.size()));
      return name;
    };
    (visitor(next_name(), fields), ...);
  }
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

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

}  // namespace base
}  // namespace rdma_probe
