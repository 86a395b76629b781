#include "watch/node_lines.hpp"

#include <algorithm>
#include <utility>

#include "base/codec.hpp"
#include "base/text.hpp"

namespace rdma_probe::watch {
namespace {

// Raise the number after the slash whenever the fields of a sample change.
constexpr std::string_view sample_version = RDMA_PROBE_VERSION "/1";
constexpr std::size_t line_payload_bytes = 600;

std::string node_line(std::string_view node, std::string_view word, std::string_view rest) {
  return fmt::format("{} {} {} {}\n", line_mark, node, word, rest);
}

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  return word;
}

std::string bytes_of_hex(std::string_view hex) {
  std::string bytes;
  for (std::size_t at = 0; at < hex.size(); at += 2) {
    const auto byte = parse_number<std::uint8_t>(hex.substr(at, 2), 16);
    if (!byte) throw DecodeError();
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

}  // namespace

std::string ready_line(std::string_view node, Duration shortest_interval) {
  return node_line(node, "ready", fmt::format("{} {}", sample_version, shortest_interval / 1ms));
}

std::string sample_lines(std::string_view node, const std::vector<NicSample>& nics) {
  std::string hex;
  for (const char byte : encode(nics)) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  std::string lines;
  for (std::size_t at = 0; at < hex.size(); at += line_payload_bytes)
    lines += node_line(node, "data", std::string_view(hex).substr(at, line_payload_bytes));
  return lines + node_line(node, "end", std::to_string(hex.size()));
}

std::string failure_line(std::string_view node, std::string_view reason) {
  return node_line(node, "failed", printable(reason).substr(0, line_payload_bytes));
}

Answers::Answers(const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) nodes_[node];
  counts_[static_cast<std::size_t>(NodeStage::silent)] = nodes_.size();
}

void Answers::take(std::string_view output) {
  constexpr std::size_t longest_line_bytes = 4096;
  for (std::size_t end = output.find('\n'); end != std::string_view::npos; end = output.find('\n')) {
    take_line(std::exchange(unfinished_line_, "").append(output.substr(0, end)));
    output.remove_prefix(end + 1);
  }
  if (unfinished_line_.size() < longest_line_bytes) unfinished_line_ += output;
}

void Answers::take_line(std::string_view line) {
  const std::size_t mark = line.find(line_mark);
  if (mark == std::string_view::npos) return;
  line.remove_prefix(mark);
  take_word(line);
  const auto found = nodes_.find(take_word(line));
  if (found == nodes_.end() || found->second.stage > NodeStage::ready) return;
  NodeAnswer& answer = found->second;
  const std::string_view word = take_word(line);
  if (word == "failed") {
    set_stage(answer, NodeStage::failed, std::string(line));
  } else if (word == "ready") {
    if (const std::string_view version = take_word(line); version != sample_version)
      return set_stage(answer, NodeStage::failed, fmt::format("it has rdma-probe {}, not {}", version, sample_version));
    const Duration needed = std::chrono::milliseconds(parse_number<std::uint32_t>(line).value_or(0));
    shortest_interval_ = std::max(shortest_interval_, needed);
    set_stage(answer, NodeStage::ready);
  } else if (word == "data") {
    answer.hex += line;
  } else if (word == "end") {
    try {
      if (parse_number<std::size_t>(line) != answer.hex.size()) throw DecodeError();
      answer.nics = decode<std::vector<NicSample>>(bytes_of_hex(answer.hex));
      set_stage(answer, NodeStage::reported);
    } catch (const DecodeError&) {
      set_stage(answer, NodeStage::failed, "its answer arrived damaged");
    }
  }
}

void Answers::set_stage(NodeAnswer& answer, NodeStage stage, std::string reason) {
  --counts_.at(static_cast<std::size_t>(answer.stage));
  ++counts_.at(static_cast<std::size_t>(stage));
  answer.stage = stage;
  answer.reason = std::move(reason);
  std::string().swap(answer.hex);
}

std::vector<std::string> Answers::nodes_at(NodeStage stage) const {
  std::vector<std::string> names;
  for (const auto& [name, answer] : nodes_) {
    if (answer.stage == stage) names.push_back(name);
  }
  return names;
}

void Answers::fail(NodeStage stage, const std::string& reason) {
  for (auto& entry : nodes_) {
    if (entry.second.stage == stage) set_stage(entry.second, NodeStage::failed, reason);
  }
}

void Answers::restart() {
  unfinished_line_.clear();
  for (auto& entry : nodes_) {
    if (entry.second.stage == NodeStage::ready) set_stage(entry.second, NodeStage::silent);
  }
}

void Answers::finish(JobSample& sample) {
  for (auto& [name, answer] : nodes_) {
    if (answer.stage == NodeStage::reported) sample.nodes.push_back({name, std::move(answer.nics)});
    if (answer.stage == NodeStage::failed) sample.absent_nodes.push_back({name, answer.reason});
  }
}

}  // namespace rdma_probe::watch
