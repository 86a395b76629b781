#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/config_file.hpp"
#include "command_line/command_line.hpp"
#include "model/policy.hpp"

namespace rdma_probe::options {

// Later ones win.
enum class OptionSource { file, environment, command_line };

struct OptionValue {
  std::string text;
  OptionSource source;
  std::string place;  // where it was given, to start a message with
};

// The options of the table as text, gathered from every source.
class Options {
 public:
  void read_config_entry(const ConfigEntry& entry);
  void read_environment();
  // Declares the table's options and perftest's spellings; parsing the command line then fills this object.
  void declare(cli::CommandLine& command_line);
  // The same without perftest's other options, whose -p is not Slurm's. --help leaves out the `idle` ones.
  void declare_table(cli::CommandLine& command_line, const std::vector<std::string_view>& idle = {});
  // The text of --rdma-args.
  void read_argument_string(const std::string& text);

  const OptionValue* find(std::string_view name) const;
  const std::map<std::string, OptionValue, std::less<>>& given() const { return given_; }
  // Those of the command line, as words for another of our commands.
  std::vector<std::string> command_line_words() const;
  const Policy& policy() const { return policy_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void set(std::string_view name, OptionValue value);

  std::map<std::string, OptionValue, std::less<>> given_;
  Policy policy_;
  std::vector<std::string> notes_;
};

// The configuration file's [probe] and [judge] tables, then the environment.
Options site_options();

}  // namespace rdma_probe::options
