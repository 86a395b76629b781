#include "protocol/frame.hpp"

#include "base/text.hpp"

namespace rdma_probe::protocol {
namespace {

constexpr std::size_t header_bytes = 9;

void append_u32(std::string& bytes, std::uint32_t value) {
  for (unsigned shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
}

std::uint32_t u32_at(std::string_view bytes, std::size_t offset) {
  std::uint32_t value = 0;
  for (unsigned i = 0; i < 4; ++i) value |= std::uint32_t{static_cast<unsigned char>(bytes[offset + i])} << (8 * i);
  return value;
}

}  // namespace

void append_frame(std::string& bytes, FrameType type, std::uint32_t task, std::string_view payload) {
  append_u32(bytes, static_cast<std::uint32_t>(payload.size()));
  bytes += static_cast<char>(type);
  append_u32(bytes, task);
  bytes += payload;
}

std::optional<Frame> take_frame(std::string_view& bytes) {
  if (bytes.size() < header_bytes) return std::nullopt;
  const std::size_t length = u32_at(bytes, 0);
  const auto type = static_cast<FrameType>(bytes[4]);
  if (length > max_payload_bytes || type > FrameType::verdict) throw DecodeError();
  if (bytes.size() < header_bytes + length) return std::nullopt;
  const Frame frame{type, u32_at(bytes, 5), bytes.substr(header_bytes, length)};
  bytes.remove_prefix(header_bytes + length);
  return frame;
}

std::optional<std::string_view> take_line(std::string_view& bytes) {
  const std::size_t end = bytes.find('\n');
  if (std::min(end, bytes.size()) > max_greeting_bytes) throw DecodeError();
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view line = bytes.substr(0, end);
  bytes.remove_prefix(end + 1);
  return line;
}

std::optional<Greeting> parse_greeting(std::string_view line) {
  const std::vector<std::string> words = split(line, " ");
  if (words.size() < 5 || words[0] != greeting_word) return std::nullopt;
  return Greeting{words[1], words[2], enum_named<Role>(words[3]).value_or(Role::agent), words[4]};
}

bool take_coordinator_greeting(std::string_view& bytes) {
  const auto line = take_line(bytes);
  if (!line) return false;
  const auto greeting = parse_greeting(*line);
  if (!greeting) throw DecodeError();
  if (greeting->version != wire_version)
    throw Error("this node runs rdma-probe {} and the coordinator {}", wire_version, greeting->version);
  return true;
}

}  // namespace rdma_probe::protocol
