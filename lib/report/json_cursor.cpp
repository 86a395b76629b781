#include "report/json_cursor.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace rdma_probe::report {
namespace {

// Copying and printing a tree recurse, so unbounded nesting would overflow the stack.
constexpr int max_json_depth = 100;

constexpr auto stands_for_itself = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = ' '; c <= '~'; ++c) table[c] = c != '"' && c != '\\';
  return table;
}();

[[gnu::always_inline]] inline const char* after_plain_text(const char* at, const char* end) {
  while (at != end && stands_for_itself[static_cast<unsigned char>(*at)]) ++at;
  return at;
}

// From an opening quote.
const char* after_string(const char* at, const char* end) {
  for (++at; (at = after_plain_text(at, end)) != end;) {
    if (*at == '"') return at + 1;
    at += *at == '\\' && at + 1 != end ? 2 : 1;
  }
  return end;
}

}  // namespace

void JsonCursor::refuse() const {
  const auto keep_nothing = [this](int depth, Json::parse_event_t, Json&) {
    if (depth > max_json_depth) throw UsageError("{}: nested more than {} deep", origin_, max_json_depth);
    return false;
  };
  try {
    std::ignore = Json::parse(text_, keep_nothing);
  } catch (const Json::exception& error) {
    throw_invalid_json(error, origin_);
  }
  throw UsageError("{} is not valid JSON near byte {}", origin_, text_.size() - bytes_left());
}

std::string_view JsonCursor::pass_over() {
  peek();
  const char* const start = at_;
  const char* const last = end();
  const char* at = start;
  for (int depth = 0; at != last;) {
    const char c = *at;
    if (depth == 0 && (c == ',' || c == '}' || c == ']')) break;
    depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    if (depth > max_json_depth) throw UsageError("{}: nested more than {} deep", origin_, max_json_depth);
    at = c == '"' ? after_string(at, last) : at + 1;
  }
  at_ = at;
  return {start, at};
}

Json JsonCursor::tree() {
  Json value = Json::parse(pass_over(), nullptr, false);
  if (value.is_discarded()) refuse();
  return value;
}

bool JsonCursor::take_word(std::string_view word) {
  if (!std::string_view(at_, end()).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

bool JsonCursor::read_string(std::string_view& content, std::string& unescaped) {
  if (peek() != '"') return false;
  const char* const quote = at_;
  if (const char* stop = after_plain_text(quote + 1, end()); stop != end() && *stop == '"') {
    content = {quote + 1, stop};
    at_ = stop + 1;
    return true;
  }
  at_ = after_string(quote, end());
  const Json parsed = Json::parse(std::string_view(quote, at_), nullptr, false);
  if (!parsed.is_string()) return false;
  content = unescaped = parsed.get<std::string>();
  return true;
}

// from_chars() alone would also take 01, 1. and nan.
std::string_view JsonCursor::take_number() {
  peek();
  const char* at = at_;
  const auto take = [&](char one, char other) { return at != end() && (*at == one || *at == other) && ++at; };
  const auto take_digits = [&] {
    const char* first = at;
    while (at != end() && *at >= '0' && *at <= '9') ++at;
    return at != first;
  };
  take('-', '-');
  bool valid = take('0', '0') || take_digits();
  if (valid && take('.', '.')) valid = take_digits();
  if (valid && take('e', 'E')) {
    take('+', '-');
    valid = take_digits();
  }
  if (!valid) return {at_, at_};
  return {std::exchange(at_, at), at};
}

// One object is much like the last, so trying the name that came next there saves most of the scanning and searching.
bool JsonCursor::read_fields(std::vector<Field>& fields, void* record) {
  Field* previous = &fields.back();
  return items('{', '}', [&] {
    Field* field = &fields[previous->next];
    peek();
    if (std::string_view(at_, end()).starts_with(field->key)) {
      at_ += field->key.size();
    } else {
      std::string unescaped;
      std::string_view name;
      if (!read_string(name, unescaped) || !take_mark(':')) return false;
      field = std::find_if(fields.data(), &fields.back(), [name](const Field& each) { return each.name == name; });
      if (field == &fields.back()) return pass_over_checked();
      previous->next = field - fields.data();
    }
    previous = field;
    return peek() == 'n' ? take_word("null") : field->read(*this, static_cast<char*>(record) + field->offset);
  });
}

bool JsonCursor::pass_over_checked() {
  const char first = peek();
  return first == '-' || (first >= '0' && first <= '9') ? !take_number().empty() : Json::accept(pass_over());
}

}  // namespace rdma_probe::report
