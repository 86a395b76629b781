#include "base/json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

// Lets the reader keep its place in the text in a register.
template <>
struct rapidjson::StreamTraits<rapidjson::MemoryStream> {
  enum : std::uint8_t { copyOptimization = 1 };
};

namespace rdma_probe {
inline namespace base {
namespace {

// Parsing, copying and writing a tree all recurse, so unbounded nesting would overflow the stack.
constexpr int max_depth = 100;

// Takes RapidJSON's events, under the names that it asks for, and builds a tree of each piece. Without `pieces` the
// whole text is one.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(JsonDocument& tree, std::string_view origin, const JsonPieces* pieces)
      : tree_(tree), origin_(origin), pieces_(pieces), wanted_(pieces == nullptr), root_depth_(wanted_ ? 0 : 1) {}

  void parse(std::string_view text) {
    rapidjson::MemoryStream stream(text.data(), text.size());
    rapidjson::ParseResult result = rapidjson::Reader().Parse<rapidjson::kParseNumbersAsStringsFlag>(stream, *this);
    // String() checks the encoding in a fraction of the time that RapidJSON takes, and nothing else stops the reader.
    if (result.Code() == rapidjson::kParseErrorTermination)
      result.Set(rapidjson::kParseErrorStringInvalidEncoding, result.Offset());
    // A zero byte ends the text for RapidJSON.
    const std::size_t at = result.IsError() ? std::min(result.Offset(), text.size()) : stream.Tell();
    if (!result.IsError() && at == text.size()) return;
    const std::string_view before = text.substr(0, at);
    const char* why =
        GetParseError_En(result.IsError() ? result.Code() : rapidjson::kParseErrorDocumentRootNotSingular);
    throw UsageError("{} is not valid JSON at line {}, column {}, {}: {}", origin_,
                     1 + std::count(before.begin(), before.end(), '\n'), at - (before.rfind('\n') + 1) + 1,
                     at == text.size() ? "where it ends" : "before '" + printable(text.substr(at, 16)) + "'", why);
  }

  bool Null() { return (!wanted_ || tree_.Null()) && ended(); }
  bool Bool(bool value) { return (!wanted_ || tree_.Bool(value)) && ended(); }
  // RapidJSON's own conversion has undefined behaviour for very small numbers.
  bool RawNumber(const char* digits, unsigned size, bool) {
    if (!wanted_) return true;
    const std::string_view text(digits, size);
    if (const auto count = parse_number<std::uint64_t>(text)) return tree_.Uint64(*count) && ended();
    if (const auto whole = parse_number<std::int64_t>(text)) return tree_.Int64(*whole) && ended();
    if (const auto real = parse_number<double>(text)) return tree_.Double(*real) && ended();
    throw UsageError("{}: the number {} is out of range", origin_, text.substr(0, 40));
  }
  bool String(const char* text, unsigned size, bool) {
    return (!wanted_ || (is_utf8({text, size}) && tree_.String(text, size, true))) && ended();
  }
  bool Key(const char* text, unsigned size, bool) {
    if (depth_ > 1 || pieces_ == nullptr) return !wanted_ || tree_.Key(text, size, true);
    name_.assign(text, size);
    wanted_ = pieces_->wants(name_);
    return true;
  }
  bool StartObject() { return !enter() || tree_.StartObject(); }
  bool EndObject(unsigned count) { return !leave() || (tree_.EndObject(count) && ended()); }
  bool StartArray() {
    if (depth_ == 1 && root_depth_ == 1) {
      if (wanted_) pieces_->take_member(name_, Json(rapidjson::kArrayType));
      root_depth_ = 2;
      index_ = 0;
    }
    return !enter() || tree_.StartArray();
  }
  bool EndArray(unsigned count) {
    const bool builds = leave();
    if (depth_ == 1 && root_depth_ == 2) root_depth_ = 1;
    return !builds || (tree_.EndArray(count) && ended());
  }

 private:
  // These two say whether the object or array is part of a tree.
  bool enter() {
    if (depth_ == max_depth) throw UsageError("{}: nested more than {} deep", origin_, max_depth);
    return depth_++ >= root_depth_ && wanted_;
  }
  bool leave() {
    if (--depth_ == 2 && pieces_ != nullptr && ++items_seen_ % 1024 == 0) pieces_->after_some_items();
    return depth_ >= root_depth_ && wanted_;
  }

  bool ended() { return !wanted_ || depth_ != root_depth_ || hand_over(); }
  bool hand_over() {
    auto is_built_already = [](auto&) { return true; };
    tree_.Populate(is_built_already);
    if (pieces_ == nullptr) return true;
    root_depth_ == 2 ? pieces_->take_item(name_, index_++, tree_) : pieces_->take_member(name_, tree_);
    tree_.GetAllocator().Clear();
    return true;
  }

  JsonDocument& tree_;
  std::string_view origin_;
  const JsonPieces* pieces_;
  bool wanted_;
  int root_depth_;  // of the values that become trees
  int depth_ = 0;
  std::string name_;
  std::size_t index_ = 0;
  std::size_t items_seen_ = 0;
};

std::uint64_t bit_of(std::string_view name) {
  return std::uint64_t{1} << (name.empty() ? 0 : 11 * name.size() + static_cast<unsigned char>(name.front())) % 64;
}

}  // namespace

JsonDocument parse_json(std::string_view text, std::string_view origin) {
  JsonDocument tree;
  TreeBuilder(tree, origin, nullptr).parse(text);
  return tree;
}

JsonDocument parse_json_if_valid(std::string_view text) try { return parse_json(text, ""); } catch (const UsageError&) {
  return JsonDocument();
}

void parse_json_in_pieces(std::string_view text, std::string_view origin, const JsonPieces& pieces) {
  // Most pieces fit in this, and then cost no allocation.
  std::vector<char> room(std::size_t{64} << 10);
  JsonDocument::AllocatorType pool(room.data(), room.size());
  JsonDocument tree(&pool);
  TreeBuilder(tree, origin, &pieces).parse(text);
}

void write_json(JsonWriter& writer, const Json& json) {
  if (json.IsObject()) {
    return writer.value(Members{[&](auto&& add) {
      for (const auto& item : json.GetObject())
        add(json_string(item.name), [&](JsonWriter&) { write_json(writer, item.value); });
    }});
  }
  if (json.IsArray()) return writer.list(json.GetArray(), [&](const Json& item) { write_json(writer, item); });
  if (json.IsString()) return writer.value(json_string(json));
  if (json.IsUint64()) return writer.value(json.GetUint64());
  if (json.IsNumber()) return json.IsInt64() ? writer.value(json.GetInt64()) : writer.value(json.GetDouble());
  json.IsBool() ? writer.value(json.GetBool()) : writer.literal("null");
}

MemberFinder::MemberFinder(const Json& object) : begin_(object.MemberBegin()), end_(object.MemberEnd()), next_(begin_) {
  for (const auto& member : object.GetObject())
    name_bits_ |= bit_of({member.name.GetString(), member.name.GetStringLength()});
}

const Json* MemberFinder::find(std::string_view name) {
  if ((name_bits_ & bit_of(name)) == 0) return nullptr;
  auto at = next_;
  for (auto left = end_ - begin_; left > 0; --left, ++at) {
    if (at == end_) at = begin_;
    if (std::string_view(at->name.GetString(), at->name.GetStringLength()) != name) continue;
    next_ = at + 1;
    return at->value.IsNull() ? nullptr : &at->value;
  }
  return nullptr;
}

const Json& json_member(const Json& object, const char* name) {
  static const Json nothing;
  const Json* found = object.IsObject() ? MemberFinder(object).find(name) : nullptr;
  return found != nullptr ? *found : nothing;
}

}  // namespace base
}  // namespace rdma_probe
