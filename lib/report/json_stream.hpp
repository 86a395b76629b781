#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/fields.hpp"

namespace rdma_probe::report {

// Appends JSON to a string as it goes. A document tree of a large run would take gigabytes and many seconds.
class JsonStream {
 public:
  explicit JsonStream(std::string& text) : text_(text) {}

  void open(char bracket);
  void close(char bracket);
  // What comes next starts a line of its own.
  void break_line() { break_pending_ = true; }
  // Unescaped: for names that are literals in the source.
  void key(std::string_view name);

  template <class T>
  void value(const T& item) {
    if constexpr (Record<T>) {
      open('{');
      fields(item);
      close('}');
    } else if constexpr (NamedEnum<T>) {
      write_string(name_of(item));
    } else if constexpr (std::is_same_v<T, bool>) {
      write_token(item ? "true" : "false");
    } else if constexpr (std::is_integral_v<T>) {
      write_token(fmt::format_int(item).c_str());
    } else if constexpr (std::is_floating_point_v<T>) {
      write_number(item);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_string(item);
    } else if constexpr (requires { typename T::mapped_type; }) {
      open('{');
      for (const auto& [name, element] : item) {
        write_string(name);
        end_key();
        value(element);
      }
      close('}');
    } else {
      open('[');
      for (const auto& element : item) value(element);
      close(']');
    }
  }

  // An empty optional is left out.
  template <class T>
  void field(std::string_view name, const T& item) {
    if constexpr (is_optional<T>) {
      if (item) field(name, *item);
    } else {
      key(name);
      value(item);
    }
  }

  // Left out where the value is zero, false or empty.
  template <class T>
  void field_if_set(std::string_view name, const T& item) {
    if (item != T{}) field(name, item);
  }

  template <Record T>
  void fields(const T& record) {
    record.visit_fields([this](std::string_view name, const auto& item) { this->field(name, item); });
  }

  // An array with each element on a line of its own.
  template <class Items, class Write>
  void lines(std::string_view name, const Items& items, Write write) {
    key(name);
    open('[');
    for (const auto& item : items) {
      break_line();
      write(item);
    }
    close(']');
  }

 private:
  void start_item();
  void end_key();
  void write_token(std::string_view token);
  void write_string(std::string_view content);
  void write_number(double number);

  std::string& text_;
  std::size_t depth_ = 0;
  bool needs_comma_ = false;
  bool break_pending_ = false;
};

}  // namespace rdma_probe::report
