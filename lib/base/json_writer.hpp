#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/fields.hpp"

namespace rdma_probe {
inline namespace base {

// An object whose members are not those of one struct. `list` calls its argument with each name and value, so the same
// list serves for writing and for reading.
template <class List>
struct Members {
  List list;

  template <class Visitor>
  void visit_fields(Visitor&& visitor) const {
    list(visitor);
  }
};
template <class List>
Members(List) -> Members<List>;

// A member that is left out where it is zero, false or empty.
template <class T>
struct IfSet {
  T& member;
};
template <class T>
IfSet(T&) -> IfSet<T>;

struct JsonLayout {
  int indented_levels = 100;   // what lies deeper stays on one line
  int significant_digits = 0;  // of a number with a fraction; 0 for as many as it takes to read it back the same
};
inline constexpr JsonLayout json_on_one_line{0};
// Each item of a long list has one line.
inline constexpr JsonLayout json_of_measurements{2, 7};

bool is_utf8(std::string_view text);

// Appends JSON to a string as it goes. Invalid UTF-8 is replaced, never an error.
class JsonWriter {
 public:
  JsonWriter(std::string& text, JsonLayout layout);
  ~JsonWriter();

  // A record, a container, a plain value, or a function that takes this writer.
  template <class T>
  void value(const T& item) {
    if constexpr (is_optional<T>) {
      item ? value(*item) : literal("null");
    } else if constexpr (Record<T>) {
      open('{');
      item.visit_fields([this](std::string_view name, const auto& field) { this->member(name, field); });
      close('}');
    } else if constexpr (NamedEnum<T>) {
      text(name_of(item));
    } else if constexpr (requires { item.known(); }) {
      text(item.name());
    } else if constexpr (std::is_same_v<T, bool>) {
      literal(item ? "true" : "false");
    } else if constexpr (std::is_arithmetic_v<T>) {
      using Whole = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      number(std::conditional_t<std::is_integral_v<T>, Whole, double>{item});
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      text(item);
    } else if constexpr (std::is_invocable_v<T, JsonWriter&>) {
      item(*this);
    } else if constexpr (requires { typename T::mapped_type; }) {
      value(Members{[&](auto&& add) {
        for (const auto& [name, element] : item) add(name, element);
      }});
    } else {
      list(item, [this](const auto& element) { this->value(element); });
    }
  }

  template <class Items, class Write>
  void list(const Items& items, Write write) {
    open('[');
    for (const auto& item : items) write(item);
    close(']');
  }

  // What is JSON already.
  void literal(std::string_view json);

 private:
  struct Writers;

  // What is not known is absent.
  template <class T>
  void member(std::string_view name, const T& item) {
    if constexpr (is_optional<T>) {
      if (item) member(name, *item);
    } else if constexpr (requires { item.member.empty(); }) {
      if (!item.member.empty()) member(name, item.member);
    } else if constexpr (requires { item.member; }) {
      if (item.member != 0) member(name, item.member);
    } else {
      text(name);
      value(item);
    }
  }

  void open(char bracket);
  void close(char bracket);
  void text(std::string_view content);
  void number(double real);
  void number(std::int64_t whole);
  void number(std::uint64_t whole);

  std::unique_ptr<Writers> writers_;
};

// An array whose items `write` takes, after the writer.
template <class Items, class Write>
auto each_of(const Items& items, Write write) {
  return [&items, write](JsonWriter& json) { json.list(items, [&](const auto& item) { write(json, item); }); };
}

// With a final newline.
template <class T>
std::string json_text(const T& item, JsonLayout layout = {}) {
  std::string text;
  JsonWriter(text, layout).value(item);
  text += '\n';
  return text;
}

}  // namespace base
}  // namespace rdma_probe
