#include "base/json_writer.hpp"

#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>

#include <charconv>
#include <cmath>

namespace rdma_probe {
inline namespace base {

// The names are those that RapidJSON asks of a stream.
struct StringSink {
  using Ch = char;
  std::string& text;

  void Put(char c) { text.push_back(c); }
  void Flush() {}
};

namespace {

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    rapidjson::MemoryStream rest(text.data(), text.size());
    unsigned code_point = 0;
    const bool decodes = rapidjson::UTF8<>::Decode(rest, &code_point);
    valid += decodes ? text.substr(0, rest.Tell()) : "\uFFFD";
    text.remove_prefix(decodes ? rest.Tell() : 1);
  }
  return valid;
}

}  // namespace

bool is_utf8(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; }) || valid_utf8(text) == text;
}

struct JsonWriter::Writers {
  StringSink sink;
  JsonLayout layout;
  rapidjson::PrettyWriter<StringSink> indented{sink};
  rapidjson::Writer<StringSink> one_line{sink};
  int depth = 0;

  template <class Write>
  void use(Write write) {
    depth > layout.indented_levels ? write(one_line) : write(indented);
  }
};

JsonWriter::JsonWriter(std::string& text, JsonLayout layout) : writers_(new Writers{{text}, layout}) {
  writers_->indented.SetIndent(' ', 2);
}

JsonWriter::~JsonWriter() = default;

void JsonWriter::open(char bracket) {
  if (writers_->depth == writers_->layout.indented_levels) {
    // The indenting writer starts the line for an empty value, and the other one fills it in.
    literal("");
    writers_->one_line.Reset(writers_->sink);
  }
  ++writers_->depth;
  writers_->use([=](auto& writer) { return bracket == '{' ? writer.StartObject() : writer.StartArray(); });
}

void JsonWriter::close(char bracket) {
  writers_->use([=](auto& writer) { return bracket == '}' ? writer.EndObject() : writer.EndArray(); });
  --writers_->depth;
}

void JsonWriter::literal(std::string_view json) {
  writers_->use([=](auto& writer) { return writer.RawValue(json.data(), json.size(), rapidjson::kObjectType); });
}

void JsonWriter::text(std::string_view content) {
  const bool as_it_is = !content.empty() && is_utf8(content);
  const std::string valid = as_it_is ? "" : valid_utf8(content);
  if (!as_it_is) content = valid;
  writers_->use([=](auto& writer) { return writer.String(content.data(), content.size()); });
}

void JsonWriter::number(double real) {
  if (!std::isfinite(real)) return literal("null");
  const int count = writers_->layout.significant_digits;
  if (count == 0) return writers_->use([=](auto& writer) { return writer.Double(real); });
  std::array<char, 32> digits{};
  literal({digits.data(), std::to_chars(digits.begin(), digits.end(), real, std::chars_format::general, count).ptr});
}

void JsonWriter::number(std::int64_t whole) {
  writers_->use([=](auto& writer) { return writer.Int64(whole); });
}

void JsonWriter::number(std::uint64_t whole) {
  writers_->use([=](auto& writer) { return writer.Uint64(whole); });
}

}  // namespace base
}  // namespace rdma_probe
