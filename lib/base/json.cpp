#include "base/json.hpp"

#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

// Copying and printing a value recurse, so unbounded nesting would overflow the stack.
void refuse_deep_nesting(std::string_view text, std::string_view origin) {
  constexpr int max_depth = 100;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > max_depth) throw UsageError("{}: nested more than {} deep at byte {}", origin, max_depth, i);
  }
}

}  // namespace

void throw_invalid_json(const Json::exception& error, std::string_view origin) {
  const std::string_view message = error.what();
  throw UsageError("{} is not valid JSON: {}", origin, printable(message.substr(message.find("] ") + 2, 300)));
}

Json parse_json(std::string_view text, std::string_view origin) {
  refuse_deep_nesting(text, origin);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw_invalid_json(error, origin);
  }
}

Json read_json_file(const Path& path, std::size_t max_bytes) {
  return parse_json(read_text_file(path, max_bytes), path.string());
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace base
}  // namespace rdma_probe
