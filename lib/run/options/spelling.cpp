#include "options/spelling.hpp"

#include <algorithm>

#include "options/option_table.hpp"

namespace rdma_probe::options {
namespace {

constexpr std::string_view blanks = " \n";

// Many bare names, such as size and test, are everyday words too.
const OptionInfo* option_meant(std::string_view name, std::string_view previous_word, bool is_heading) {
  if (name.starts_with("--")) {
    const OptionInfo* plain = find_option(name.substr(2));
    return plain != nullptr || !name.starts_with("--rdma-") ? plain : find_option(name.substr(7));
  }
  const bool is_option = is_heading || name.find('-') != std::string_view::npos || previous_word == "set" ||
                         (previous_word == "with" && name == "dev");
  return is_option ? find_option(name) : nullptr;
}

std::string_view prefix_for(const OptionInfo& option, Spelling spelling) {
  if (spelling == Spelling::run) return "--";
  return &option < option_table.data() + srun_option_count ? "--rdma-" : "--rdma-args=--";
}

// `word` may have brackets, punctuation or a value around the name.
std::string spell_word(std::string_view word, std::string_view previous_word, Spelling spelling) {
  const std::size_t first = std::min(word.find_first_not_of('('), word.size());
  std::string_view name = word.substr(first, word.find('=') - first);
  name = name.substr(0, name.find_last_not_of(".,;:)") + 1);
  const OptionInfo* option = option_meant(name, previous_word, previous_word.empty() && word.ends_with(':'));
  if (option == nullptr) return std::string(word);
  return fmt::format("{}{}{}{}", word.substr(0, first), prefix_for(*option, spelling), option->name,
                     word.substr(first + name.size()));
}

}  // namespace

std::string spell_options(std::string_view text, Spelling spelling) {
  std::string spelt;
  std::string_view previous_word;
  while (!text.empty()) {
    const bool is_quoted = text.front() == '`' || text.front() == '\'';
    const std::size_t closing_quote = is_quoted ? text.find(text.front(), 1) : std::string_view::npos;
    const std::string_view word =
        text.substr(0, text.find_first_of(blanks, closing_quote == std::string_view::npos ? 0 : closing_quote));
    spelt += is_quoted ? std::string(word) : spell_word(word, previous_word, spelling);
    const std::size_t next = std::min(text.find_first_not_of(blanks, word.size()), text.size());
    spelt += text.substr(word.size(), next - word.size());
    text.remove_prefix(next);
    previous_word = word;
  }
  return spelt;
}

}  // namespace rdma_probe::options
