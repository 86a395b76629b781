#include "command_line/command_line.hpp"

#include <CLI/CLI.hpp>
#include <utility>

#include "base/text.hpp"

namespace rdma_probe::cli {
namespace {

// CLI11 would let the error of its conversion escape.
std::string complaint_about_flag_value(const std::string& text) {
  try {
    CLI::detail::to_flag_value(text);
    return "";
  } catch (const std::logic_error&) {
    return fmt::format("takes no value, or true or false, and not '{}'", printable(text));
  }
}

std::string option_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    const bool hidden = option->get_description().empty();
    if (option->nonpositional() && !hidden) names.push_back(option->get_name());
  }
  return join(names, " ");
}

CLI::Option* hide_if_undescribed(CLI::Option* option) {
  return option->get_description().empty() ? option->group("") : option;
}

using Resolver = std::function<std::string(const std::string&)>;

bool takes_value(const CLI::App& app, const std::string& name) {
  const CLI::Option* option = app.get_option_no_throw(name);
  return option != nullptr && option->get_expected_min() > 0;
}

// Each of these two tells whether the next argument is the option's value.
bool resolve_long_option(const CLI::App& app, const Resolver& resolve, std::string& argument) {
  const std::size_t equals = argument.find('=');
  std::string name = argument.substr(0, equals);
  if (app.get_option_no_throw(name) == nullptr) name = resolve(name);
  argument.replace(0, equals, name);
  return equals == std::string::npos && takes_value(app, name);
}

bool resolve_short_options(const CLI::App& app, const Resolver& resolve, const std::string& bundle) {
  for (std::size_t i = 1; i < bundle.size(); ++i) {
    const std::string name{'-', bundle[i]};
    if (takes_value(app, name)) return i + 1 == bundle.size();
    if (app.get_option_no_throw(name) != nullptr) continue;
    resolve(name);
    break;
  }
  return false;
}

Arguments with_declared_names(const CLI::App& app, const Resolver& resolve, Arguments arguments) {
  bool is_value = false;
  for (std::string& argument : arguments) {
    if (std::exchange(is_value, false) || !argument.starts_with('-')) continue;
    if (argument == "--") break;
    is_value = argument.starts_with("--") ? resolve_long_option(app, resolve, argument)
                                          : resolve_short_options(app, resolve, argument);
  }
  // CLI11's own refusal lacks the name of an option that --help hides.
  if (is_value) throw UsageError("'{}' needs a value after it", arguments.back());
  return arguments;
}

}  // namespace

CommandLine::CommandLine(const std::string& program, const std::string& description)
    : app_(std::make_unique<CLI::App>(description, program)) {
  app_->set_version_flag("--version", program.substr(0, program.find(' ')) + " " RDMA_PROBE_VERSION);
  app_->allow_extras();
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  flag(
      names, [&value](bool on) { value = on; }, help);
}

void CommandLine::flag(const std::string& names, const std::function<void(bool)>& take, const std::string& help) {
  hide_if_undescribed(app_->add_flag_function(
                          names, [take](std::int64_t count) { take(count > 0); }, help))
      ->check(CLI::Validator(complaint_about_flag_value, ""))
      ->trigger_on_parse();
}

void CommandLine::option(const std::string& names, std::optional<std::string>& value, const std::string& value_name,
                         const std::string& help) {
  option(
      names, [&value](const std::string& text) { value = text; }, value_name, help);
}

void CommandLine::option(const std::string& names, const std::function<void(const std::string&)>& take,
                         const std::string& value_name, const std::string& help) {
  hide_if_undescribed(app_->add_option_function<std::string>(names, take, help))
      ->type_name(value_name)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->trigger_on_parse();
}

void CommandLine::required(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->type_name("")->required();
}

void CommandLine::remaining(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  app_->add_option(name, values, help)->type_name("");
}

void CommandLine::other_spellings(Resolver resolve) { resolve_ = std::move(resolve); }

void CommandLine::parse(const Arguments& arguments) {
  const Arguments declared = resolve_ ? with_declared_names(*app_, resolve_, arguments) : arguments;
  try {
    app_->parse(Arguments(declared.rbegin(), declared.rend()));
  } catch (const CLI::Success& request) {
    app_->exit(request);
    throw NothingMoreToDo{};
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see '{} --help'", error.what(), app_->get_name());
  }
  for (const std::string& extra : app_->remaining()) {
    if (extra == "--") continue;
    throw UsageError("{} '{}'; the options are {}", extra.starts_with('-') ? "unknown option" : "unexpected argument",
                     extra, option_names(*app_));
  }
}

}  // namespace rdma_probe::cli
