#include "cli/program.hpp"

#include <cstdio>

#include "base/text.hpp"

namespace rdma_probe::cli {

ExitStatus status_or_complaint(std::string_view program, const std::function<ExitStatus()>& work) {
  try {
    return work();
  } catch (const NothingMoreToDo&) {
    return ExitStatus::healthy;
  } catch (const std::exception& error) {
    std::fputs(fmt::format("{}: {}\n", program, printable(error.what())).c_str(), stderr);
    return dynamic_cast<const UsageError*>(&error) != nullptr ? ExitStatus::usage : ExitStatus::untested;
  }
}

int run_program(std::string_view program, int argc, char** argv,
                const std::function<ExitStatus(const Arguments&)>& body) {
  return static_cast<int>(status_or_complaint(program, [&] {
    const ExitStatus status = body(Arguments(argv + std::min(argc, 1), argv + argc));
    if (std::fflush(stdout) != 0) throw_errno("cannot write to standard output");
    return status;
  }));
}

ExitStatus dispatch(std::string_view program, std::string_view description, const std::vector<Command>& commands,
                    const Arguments& arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  std::vector<std::string> names;
  std::string listing;
  for (const Command& command : commands) {
    if (command.name == first) return command.run(Arguments(arguments.begin() + 1, arguments.end()));
    if (command.summary.empty()) continue;
    names.emplace_back(command.name);
    listing += fmt::format("  {:<12}{}\n", command.name, command.summary);
  }
  if (first == "--version") {
    fmt::print("{} {}\n", program, RDMA_PROBE_VERSION);
  } else if (first == "--help" || first == "-h" || first == "help") {
    fmt::print("{1}\nUsage: {0} COMMAND [OPTIONS]\n\nCommands:\n{2}\n'{0} COMMAND --help' describes one.\n", program,
               description, listing);
  } else {
    throw UsageError("{}; choose from {}", first.empty() ? "no command" : fmt::format("unknown command '{}'", first),
                     join(names, ", "));
  }
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::cli
