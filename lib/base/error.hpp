#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <string>

namespace rdma_probe {
inline namespace base {

enum class ExitStatus { healthy = 0, fault = 1, usage = 2, untested = 3 };

// Something could not be done. The message names the cause and, where there is one, the fix. Exit status 3.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The user's options or input are wrong. Exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

std::string errno_text(int code);

template <class... Args>
[[noreturn]] void throw_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  throw Error("{}: {}", fmt::format(format, std::forward<Args>(args)...), errno_text(code));
}

}  // namespace base
}  // namespace rdma_probe
