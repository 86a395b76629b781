#include <cctype>

#include "base/hostlist.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

// What stands in brackets is quoted from the system or a library, and stays whole.
std::vector<std::string_view> clauses_of(std::string_view text) {
  std::vector<std::string_view> clauses;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (depth > 0 || text.substr(at, 2) != "; ") continue;
    clauses.push_back(text.substr(begin, at - begin));
    begin = at + 2;
  }
  clauses.push_back(text.substr(begin));
  return clauses;
}

std::string with_full_stop(std::string_view clause) {
  return std::string(clause) + (clause.empty() || clause.ends_with('.') ? "" : ".");
}

}  // namespace

void Words::enter_in(Finding& finding) const {
  finding.reason = problem;
  for (const std::string& ground : grounds) finding.reason += ground.empty() ? "" : " " + ground;
  finding.next_step = next_step;
}

Message::Message(std::string_view text) {
  const std::vector<std::string_view> clauses = clauses_of(text);
  facts = with_full_stop(clauses.front());
  for (std::size_t index = 1; index + 1 < clauses.size(); ++index) facts += " " + sentence(clauses[index]);
  if (clauses.size() > 1) advice = sentence(clauses.back());
}

std::string sentence(std::string_view clause) {
  std::string text = with_full_stop(clause);
  if (!text.empty()) text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  return text;
}

std::string retests_sentence(std::uint32_t failed_retests) {
  return failed_retests > 0 ? counted(failed_retests, "retest") + " confirmed it." : "";
}

std::string host_list_of(const fabric::Fabric& fabric, const std::vector<std::uint32_t>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const std::uint32_t node : nodes) names.push_back(fabric.nodes[node].name);
  return fold_hostlist(std::move(names));
}

std::string nodes_of(const fabric::Fabric& fabric, const std::vector<PortId>& ports) {
  std::vector<std::uint32_t> nodes;
  nodes.reserve(ports.size());
  for (const PortId port : ports) nodes.push_back(fabric.node_of(port));
  return host_list_of(fabric, nodes);
}

}  // namespace rdma_probe::report
