#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace rdma_probe::cli {

using Arguments = std::vector<std::string>;

struct Command {
  std::string_view name;
  std::string_view summary;  // empty for a command that only our own programs start
  ExitStatus (*run)(const Arguments&);
};

// Thrown once --help or --version has been answered.
struct NothingMoreToDo {};

// An exception from `work` becomes one line on stderr and an exit status.
ExitStatus status_or_complaint(std::string_view program, const std::function<ExitStatus()>& work);
// The body of main(), in the same way. A failed write to stdout gives a line too, and status 3 in place of 0.
int run_program(std::string_view program, int argc, char** argv,
                const std::function<ExitStatus(const Arguments&)>& body);
// Runs the command that the first argument names, with the rest.
ExitStatus dispatch(std::string_view program, std::string_view description, const std::vector<Command>& commands,
                    const Arguments& arguments);

}  // namespace rdma_probe::cli
