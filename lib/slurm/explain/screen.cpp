#include "base/error.hpp"
#include "base/text.hpp"
#include "explain/explanation.hpp"

namespace rdma_probe::explain {

std::string screen_text(const Explanation& explanation) {
  constexpr std::size_t longest_quote = 320;
  std::string text = fmt::format("Cause: {}\n{}\n", name_of(explanation.cause), printable(explanation.summary));
  if (!explanation.evidence.empty()) text += "\nEvidence:\n";
  for (const Quote& quote : explanation.evidence) {
    std::size_t length = std::min(quote.text.size(), longest_quote);
    while (length > 0 && length < quote.text.size() && (quote.text[length] & 0xC0) == 0x80) --length;
    text += fmt::format("  {}:{}: {}{}\n", printable(quote.file), quote.line, printable(quote.text.substr(0, length)),
                        length < quote.text.size() ? "..." : "");
  }
  text += fmt::format("\n{}\n", explanation.next_step);
  if (explanation.next_command) text += fmt::format("  {}\n", printable(*explanation.next_command));
  return text;
}

}  // namespace rdma_probe::explain
