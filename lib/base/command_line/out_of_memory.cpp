#include "command_line/out_of_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>

#include "base/error.hpp"

namespace rdma_probe::cli {
namespace {

bool is_limited(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

struct OutOfMemory : std::bad_alloc {
  const char* what() const noexcept override {
    if (is_limited(RLIMIT_AS)) return "out of memory; raise the limit that 'ulimit -v' shows";
    if (is_limited(RLIMIT_DATA)) return "out of memory; raise the limit that 'ulimit -d' shows";
    return "out of memory; run it where more is free";
  }
};

std::string program_name;
std::terminate_handler usual_termination = nullptr;

[[noreturn]] void end_on_uncaught_exception() {
  try {
    if (const auto error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    print_out_of_memory(program_name);
    _exit(static_cast<int>(ExitStatus::untested));
  } catch (...) {
    usual_termination();
  }
  usual_termination();
  std::abort();
}

}  // namespace

void explain_failed_allocations(std::string_view program) {
  program_name = program;
  std::set_new_handler([] { throw OutOfMemory(); });
  if (usual_termination == nullptr) usual_termination = std::set_terminate(end_on_uncaught_exception);
}

void print_out_of_memory(std::string_view program) {
  std::fprintf(stderr, "%.*s: %s\n", static_cast<int>(program.size()), program.data(), OutOfMemory().what());
}

}  // namespace rdma_probe::cli
