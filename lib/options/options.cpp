#include "options/options.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "options/option_table.hpp"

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

void Options::read_config_entry(const ConfigEntry& entry) {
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

void Options::declare(cli::CommandLine& command_line) {
  for (const OptionInfo& option : option_table) {
    const std::string names = fmt::format("--{}{}{}", option.name, option.perftest.empty() ? "" : ",", option.perftest);
    const std::string help = fmt::format("{} (default: {})", option.help, option.by_default);
    const auto take = [this, &option](const std::string& text) {
      set(option.name, {text, OptionSource::command_line, std::string(option.name)});
    };
    if (option.kind == OptionKind::flag) {
      command_line.flag(
          names, [take](bool on) { take(on ? "true" : "false"); }, help);
    } else {
      command_line.option(names, take, std::string(option.value), help);
    }
  }
  declare_perftest_extras(command_line);
}

// Spellings that are not simply another name for one of ours. An empty help text keeps them out of --help.
void Options::declare_perftest_extras(cli::CommandLine& command_line) {
  const auto take = [this](const char* name, const std::string& text) {
    set(name, {text, OptionSource::command_line, name});
  };
  const auto shorthand = [&](const char* names, const char* name, const char* text) {
    command_line.flag(
        names, [=](bool) { take(name, text); }, "");
  };
  shorthand("-a,--all", "size", "all");
  shorthand("-e,--events", "completion", "event");
  shorthand("--use_old_post_send", "post-api", "list");
  // We always warm up, report Gb/s, need no CPU frequency, compute no peak, and try dmabuf first.
  command_line.flag(
      "-F,--CPU-freq,--report_gbits,--perform_warm_up,-N,--noPeak,--use_cuda_dmabuf", [](bool) {}, "");
  command_line.option(
      "--use_cuda", [=](const std::string& gpu) { take("memory", "cuda:" + gpu); }, "N", "");
  command_line.option(
      "-A,--atomic_type",
      [=](const std::string& type) {
        take("atomic", type == "CMP_AND_SWAP" ? "compare-swap" : type == "FETCH_AND_ADD" ? "fetch-add" : type);
      },
      "TYPE", "");
  command_line.option(
      "-p,--port", [this](const std::string&) { notes_.emplace_back("perftest's -p was ignored: no port is fixed"); },
      "PORT", "");
}

void Options::read_argument_string(const std::string& text) {
  cli::CommandLine command_line("rdma-probe run", "The options that srun --rdma-args takes");
  declare(command_line);
  command_line.parse(split_shell_words(text));
}

Options site_options() {
  Options options;
  for (const ConfigEntry& entry : read_config(config_path())) {
    if (entry.section == "probe") options.read_config_entry(entry);
  }
  options.read_environment();
  return options;
}

}  // namespace rdma_probe::options
