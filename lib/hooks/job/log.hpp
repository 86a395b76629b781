#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace rdma_probe::job {

// The values are syslog's.
enum class Severity { error = 3, warning = 4, info = 6 };

// Lines always go to stderr; with a `syslog_socket` they go there too. `subject` is put in front of each.
void open_log(std::string program, std::string subject, const Path& syslog_socket);
// One line, made printable. Never waits for a syslog daemon that has stopped reading.
void write_log(Severity severity, std::string_view message);
// The same without open_log(), and only to the system log.
void write_system_log(Severity severity, std::string_view message);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Severity::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Severity::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Severity::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace rdma_probe::job
