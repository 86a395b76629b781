#include "options/options.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "options/option_table.hpp"
#include "options/perftest.hpp"
#include "options/policy.hpp"

namespace rdma_probe::options {
namespace {

std::string with_underscores(std::string_view name) {
  std::string text(name);
  std::replace(text.begin(), text.end(), '-', '_');
  return text;
}

}  // namespace

void Options::set(std::string_view name, OptionValue value) {
  const OptionValue* earlier = find(name);
  if (earlier == nullptr || earlier->source <= value.source) given_[std::string(name)] = std::move(value);
}

const OptionValue* Options::find(std::string_view name) const {
  const auto found = given_.find(name);
  return found == given_.end() ? nullptr : &found->second;
}

std::vector<std::string> Options::command_line_words() const {
  std::vector<std::string> words;
  for (const auto& [name, value] : given_) {
    if (value.source == OptionSource::command_line) words.push_back(fmt::format("--{}={}", name, value.text));
  }
  return words;
}

void Options::read_config_entry(const ConfigEntry& entry) {
  if (entry.section == "judge") return read_policy({entry}, policy_);
  std::vector<std::string> keys;
  for (const OptionInfo& option : option_table) {
    keys.push_back(with_underscores(option.name));
    if (keys.back() == entry.name()) return set(option.name, {entry.value, OptionSource::file, entry.place});
  }
  throw UsageError("{}: unknown key; the keys are {}", entry.place, join(keys, " "));
}

void Options::read_environment() {
  for (const OptionInfo& option : option_table) {
    const std::string variable = "RDMA_PROBE_" + to_upper(with_underscores(option.name));
    if (auto text = environment_value(variable.c_str())) set(option.name, {*text, OptionSource::environment, variable});
  }
}

void Options::declare_table(cli::CommandLine& command_line, const std::vector<std::string_view>& idle) {
  for (const OptionInfo& option : option_table) {
    const std::string names = fmt::format("--{}{}{}", option.name, option.perftest.empty() ? "" : ",", option.perftest);
    const bool is_idle = std::count(idle.begin(), idle.end(), option.name) > 0;
    const std::string help = is_idle ? "" : fmt::format("{} (default: {})", option.help, option.by_default);
    const auto take = [this, &option](const std::string& text) {
      if (option.name == "output") refuse_perftest_output(text);
      set(option.name, {text, OptionSource::command_line, std::string(option.name)});
    };
    if (option.kind == OptionKind::flag) {
      command_line.flag(
          names, [take](bool on) { take(on ? "true" : "false"); }, help);
    } else {
      command_line.option(names, take, std::string(option.value), help);
    }
  }
}

void Options::declare(cli::CommandLine& command_line) {
  declare_table(command_line);
  declare_perftest_options(
      command_line,
      [this](const char* name, const std::string& text) {
        set(name, {text, OptionSource::command_line, name});
      },
      [this](const std::string& note) { notes_.push_back(note); });
}

void Options::read_argument_string(const std::string& text) {
  cli::CommandLine command_line("rdma-probe run", "The options that srun --rdma-args takes");
  declare(command_line);
  std::vector<std::string> words;
  command_line.remaining("WORD", words, "Refused; every argument is an option");
  command_line.parse(split_shell_words(text));
  if (!words.empty()) refuse_perftest_word(words.front(), fmt::format("unexpected argument '{}'", words.front()));
}

Options site_options() {
  Options options;
  for (const ConfigEntry& entry : read_config(config_path())) {
    if (entry.section == "probe" || entry.section == "judge") options.read_config_entry(entry);
  }
  options.read_environment();
  return options;
}

}  // namespace rdma_probe::options
