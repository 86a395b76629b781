#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "command_line/command_line.hpp"

namespace rdma_probe::options {

using SetOption = std::function<void(const char* name, const std::string& text)>;
using AddNote = std::function<void(const std::string&)>;

// perftest's options that are not simply another name for one of ours, and its abbreviations of all of them. One that
// we cannot follow is refused with its counterpart.
void declare_perftest_options(cli::CommandLine& command_line, const SetOption& set, const AddNote& note);
// A pasted line also has words that are no options: the program's name, and the server's address. The refusal begins
// with `problem`.
[[noreturn]] void refuse_perftest_word(const std::string& word, std::string_view problem);
void refuse_unless_mode(const std::string& word);
// perftest's --output chooses a figure to print, where ours names files. Throws UsageError for such a value.
void refuse_perftest_output(const std::string& value);

}  // namespace rdma_probe::options
