#include <cstdlib>

#include "base/text.hpp"
#include "explain/explanation.hpp"
#include "explain/log_file.hpp"
#include "target.hpp"

// A form feed starts another file.
void fuzz(std::string_view input) {
  using namespace rdma_probe;
  explain::JobLog log;
  for (std::string& file : split(input, "\f")) {
    log.begin_file("log");
    log.read_block({file.data(), explain::remove_colours(file.data(), file.size())});
  }
  log.settle(input.size() % 2 == 0 ? std::vector<std::string>{"n1", "n2", "n3"} : std::vector<std::string>());
  const explain::Explanation explanation = explain::explain_log(log);
  if (explanation.cause == explain::JobCause::unknown && !(explanation.nodes.empty() && explanation.ranks.empty()))
    std::abort();
  for (const std::string& line : split(explain::screen_text(explanation), "\n")) {
    if (printable(line) != line) std::abort();
  }
}
