#pragma once

// As slow to compile as base/json.hpp.

#include <charconv>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace rdma_probe::report {

// Reads plain JSON straight into records, ten times as fast as through a tree. What is wrong or merely unusual is left
// to tree() and read_json_value(), so that the library decides what is valid and words the errors.
// Damaged text throws UsageError, with `origin`, the line and the column.
class JsonCursor {
 public:
  JsonCursor(std::string_view text, std::string_view origin) : text_(text), origin_(origin), at_(text.data()) {}

  // The next character that is not blank, or 0 at the end.
  [[gnu::always_inline]] char peek() {
    for (; at_ != end(); ++at_) {
      if (*at_ > ' ' || (*at_ != ' ' && *at_ != '\n' && *at_ != '\r' && *at_ != '\t')) return *at_;
    }
    return '\0';
  }
  std::size_t bytes_left() const { return end() - at_; }
  [[noreturn]] void refuse() const;

  // Each takes the next value. The first does not check what it holds.
  std::string_view pass_over();
  Json tree();
  // False, with nothing taken and `value` as new, where tree() is needed.
  template <class T>
  bool read_plain(T& value) {
    const char* start = at_;
    if (read(value)) return true;
    at_ = start;
    value = T{};
    return false;
  }

  // These call a function that takes one value, and stop with false when it does, or when the text does not fit.
  template <class Take>
  bool members(Take take) {
    std::string unescaped;
    return items('{', '}', [&] {
      std::string_view name;
      return read_string(name, unescaped) && take_mark(':') && take(name);
    });
  }
  template <class Take>
  bool elements(Take take) {
    return items('[', ']', take);
  }

 private:
  struct Field {
    std::string_view name;
    std::string key;  // the name as we write it, up to the value
    std::ptrdiff_t offset;
    bool (*read)(JsonCursor& cursor, void* field);
    std::size_t next = 0;  // the field that followed it last time
  };

  const char* end() const { return text_.data() + text_.size(); }
  [[gnu::always_inline]] bool take_mark(char mark) {
    if (peek() != mark) return false;
    ++at_;
    return true;
  }
  bool take_word(std::string_view word);
  bool read_string(std::string_view& content, std::string& unescaped);
  // Empty where there is none.
  std::string_view take_number();
  bool pass_over_checked();
  bool read_fields(std::vector<Field>& fields, void* record);

  template <class Take>
  bool items(char opening, char closing, Take take) {
    if (!take_mark(opening)) return false;
    if (take_mark(closing)) return true;
    do {
      if (!take()) return false;
    } while (take_mark(','));
    return take_mark(closing);
  }

  // The last stands for the start of the object.
  template <Record T>
  static std::vector<Field> fields_of() {
    std::vector<Field> fields;
    T record{};
    record.visit_fields([&]<class Value>(std::string_view name, Value& value) {
      const auto reader = [](JsonCursor& cursor, void* field) { return cursor.read(*static_cast<Value*>(field)); };
      fields.push_back({name, fmt::format("\"{}\": ", name),
                        reinterpret_cast<char*>(&value) - reinterpret_cast<char*>(&record), reader});
    });
    fields.emplace_back();
    return fields;
  }

  template <class T>
  bool read(T& value) {
    if constexpr (is_optional<T>) {
      return read(value.emplace());
    } else if constexpr (Record<T>) {
      thread_local std::vector<Field> fields = fields_of<T>();
      return read_fields(fields, &value);
    } else if constexpr (NamedEnum<T>) {
      std::string name;
      const auto known = read(name) ? enum_named<T>(name) : std::nullopt;
      value = known.value_or(value);
      return known.has_value();
    } else if constexpr (std::is_same_v<T, bool>) {
      value = peek() == 't';
      return take_word(value ? "true" : "false");
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::string_view number = take_number();
      const auto [stop, error] = std::from_chars(number.data(), number.data() + number.size(), value);
      return error == std::errc{} && stop == at_;
    } else if constexpr (std::is_same_v<T, std::string>) {
      std::string_view content;
      if (!read_string(content, value)) return false;
      if (content.data() != value.data()) value = content;
      return true;
    } else if constexpr (requires { typename T::mapped_type; }) {
      return members([&](std::string_view name) { return read(value[std::string(name)]); });
    } else {
      value.clear();
      return elements([&] { return read(value.emplace_back()); });
    }
  }

  std::string_view text_;
  std::string_view origin_;
  const char* at_;
};

}  // namespace rdma_probe::report
