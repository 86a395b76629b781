#include "command_line/program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "base/text.hpp"
#include "command_line/out_of_memory.hpp"

namespace rdma_probe::cli {
namespace {

// Otherwise the next file or socket to be opened would take the number, and get what is printed.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) return;
  }
}

// Why some of what was printed did not arrive.
std::optional<std::string> lost_output() {
  if (std::fflush(stdout) != 0) return errno_text(errno);
  // stdio keeps no cause for an earlier failure. An empty write repeats it where the descriptor itself is at fault.
  if (std::ferror(stdout) != 0) return write(STDOUT_FILENO, "", 0) < 0 ? errno_text(errno) : "part of it is lost";
  // NFS reports a full disk only when a descriptor is closed.
  const int copy = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  return copy >= 0 && close(copy) != 0 ? std::optional(errno_text(errno)) : std::nullopt;
}

void print_complaint(std::string_view program, std::string_view message) {
  std::fputs(fmt::format("{}: {}\n", program, printable(message)).c_str(), stderr);
}

void print_output_failure(std::string_view program, const std::string& cause) {
  print_complaint(program, "cannot write to standard output: " + cause);
}

}  // namespace

ExitStatus status_or_complaint(std::string_view program, const std::function<ExitStatus()>& work) {
  try {
    return work();
  } catch (const NothingMoreToDo&) {
    return ExitStatus::healthy;
  } catch (const std::bad_alloc&) {
    print_out_of_memory(program);
  } catch (const UsageError& error) {
    print_complaint(program, error.what());
    return ExitStatus::usage;
  } catch (const std::system_error& error) {
    // This is how fmt reports a failed write.
    std::ferror(stdout) != 0 ? print_output_failure(program, error.code().message())
                             : print_complaint(program, error.what());
    std::fflush(stdout);
    std::clearerr(stdout);
  } catch (const std::exception& error) {
    print_complaint(program, error.what());
  }
  return ExitStatus::untested;
}

int run_program(std::string_view program, int argc, char** argv,
                const std::function<ExitStatus(const Arguments&)>& body) {
  occupy_closed_streams();
  explain_failed_allocations(program);
  const ExitStatus status =
      status_or_complaint(program, [&] { return body(Arguments(argv + std::min(argc, 1), argv + argc)); });
  const auto cause = lost_output();
  if (cause) print_output_failure(program, *cause);
  return static_cast<int>(cause && status == ExitStatus::healthy ? ExitStatus::untested : status);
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
