#include "job/job_note.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "job/job.hpp"

namespace rdma_probe::job {
namespace {

constexpr std::string_view note_opening = "[rdma-probe ";

}  // namespace

JobNote JobNote::parse(std::string_view comment) {
  JobNote note;
  for (std::size_t at = 0; (at = comment.rfind(note_opening)) != std::string_view::npos && comment.ends_with(']');) {
    for (const std::string& word : split(comment.substr(at), " ]")) {
      const std::string value = word.substr(word.find('=') + 1);
      if (word.starts_with("requeues=")) note.requeues = parse_number<std::size_t>(value).value_or(0);
      if (word.starts_with("script-nodes=")) note.script_node_count = parse_number<std::size_t>(value);
      if (word.starts_with("suspects=")) note.add_suspects(split(value, ","));
    }
    comment = trim(comment.substr(0, at));
  }
  note.users_text = comment;
  return note;
}

std::string JobNote::comment() const {
  std::vector<std::string> pieces;
  if (!users_text.empty()) pieces.push_back(users_text);
  if (requeues > 0) {
    pieces.push_back(fmt::format("{}requeues={}{}]", note_opening, requeues,
                                 script_node_count ? fmt::format(" script-nodes={}", *script_node_count) : ""));
  }
  if (!suspects.empty()) pieces.push_back(fmt::format("{}suspects={}]", note_opening, join(suspects, ",")));
  return join(pieces, " ");
}

void JobNote::add_suspects(const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) {
    if (suspects.size() < most_suspects && is_node_name(node) && std::ranges::count(suspects, node) == 0)
      suspects.push_back(node);
  }
}

JobNote note_from_environment() { return JobNote::parse(environment_value("SLURM_JOB_COMMENT").value_or("")); }

}  // namespace rdma_probe::job
