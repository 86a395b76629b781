#include "report/json_stream.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json.hpp"

namespace rdma_probe::report {

void JsonStream::start_item() {
  if (needs_comma_) text_ += ',';
  if (break_pending_) {
    text_ += '\n';
    text_.append(depth_, ' ');
  } else if (needs_comma_) {
    text_ += ' ';
  }
  needs_comma_ = true;
  break_pending_ = false;
}

void JsonStream::open(char bracket) {
  start_item();
  text_ += bracket;
  ++depth_;
  needs_comma_ = false;
}

void JsonStream::close(char bracket) {
  text_ += bracket;
  --depth_;
  needs_comma_ = true;
}

void JsonStream::key(std::string_view name) {
  start_item();
  text_ += '"';
  text_ += name;
  text_ += '"';
  end_key();
}

void JsonStream::end_key() {
  text_ += ':';
  text_ += ' ';
  needs_comma_ = false;
}

void JsonStream::write_token(std::string_view token) {
  start_item();
  text_ += token;
}

void JsonStream::write_string(std::string_view content) {
  start_item();
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(content.begin(), content.end(), plain)) {
    text_ += '"';
    text_ += content;
    text_ += '"';
  } else {
    text_ += Json(std::string(content)).dump(-1, ' ', true, Json::error_handler_t::replace);
  }
}

void JsonStream::write_number(double number) {
  if (!std::isfinite(number)) return write_token("null");
  constexpr int significant_digits = 7;
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, std::chars_format::general,
                                  significant_digits)
                        .ptr;
  write_token({digits.data(), end});
}

}  // namespace rdma_probe::report
