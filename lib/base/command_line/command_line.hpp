#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "command_line/program.hpp"

namespace CLI {
class App;
}

namespace rdma_probe::cli {

// CLI11 behind a small header, because it adds ten seconds to every file that includes it.
// `names` are CLI11's: "-w,--nodelist" for an option, "FILE" for a positional argument.
class CommandLine {
 public:
  CommandLine(const std::string& program, const std::string& description);
  ~CommandLine();

  void flag(const std::string& names, bool& value, const std::string& help);
  // "--name" gives true; "--name=false" is accepted.
  void flag(const std::string& names, const std::function<void(bool)>& take, const std::string& help);
  // The last occurrence wins.
  void option(const std::string& names, std::optional<std::string>& value, const std::string& value_name,
              const std::string& help);
  // Called for every occurrence, in the order given.
  void option(const std::string& names, const std::function<void(const std::string&)>& take,
              const std::string& value_name, const std::string& help);
  void required(const std::string& name, std::string& value, const std::string& help);
  // Any number of positional arguments.
  void remaining(const std::string& name, std::vector<std::string>& values, const std::string& help);

  // `resolve` gets each option that was not declared, as "-x" or "--name". It throws UsageError, or gives the declared
  // long option that is meant, or else the same text.
  void other_spellings(std::function<std::string(const std::string&)> resolve);

  // Throws UsageError with the valid choices, or NothingMoreToDo after --help or --version.
  void parse(const Arguments& arguments);

 private:
  std::unique_ptr<CLI::App> app_;
  std::function<std::string(const std::string&)> resolve_;
};

}  // namespace rdma_probe::cli
