#include "job/log.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

#include <cstdio>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace rdma_probe::job {
namespace {

struct LogTarget {
  std::string program = "rdma-probe";
  std::string subject;
  Descriptor syslog;
};

LogTarget& log_target() {
  static LogTarget target;
  return target;
}

// syslog(3) blocks while the daemon's queue is full, and would hold the job's start with it.
Descriptor connect_to_syslog(const Path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.native().size() >= sizeof address.sun_path) return {};
  path.native().copy(address.sun_path, sizeof address.sun_path);
  for (const int type : {SOCK_DGRAM, SOCK_STREAM}) {
    Descriptor link(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(link.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return link;
    if (errno != EPROTOTYPE) break;
  }
  return {};
}

std::string_view severity_label(Severity severity) {
  if (severity == Severity::info) return "";
  return severity == Severity::error ? "error: " : "warning: ";
}

void send_to_syslog(const LogTarget& target, Severity severity, std::string_view text) {
  if (!target.syslog) return;
  const std::string packet =
      fmt::format("<{}>{}[{}]: {}", LOG_DAEMON | static_cast<int>(severity), target.program, getpid(), text);
  send(target.syslog.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
}

}  // namespace

void open_log(std::string program, std::string subject, const Path& syslog_socket) {
  log_target() = {std::move(program), std::move(subject), connect_to_syslog(syslog_socket)};
}

void write_log(Severity severity, std::string_view message) {
  const LogTarget& target = log_target();
  const std::string text = fmt::format("{}{}{}{}\n", target.subject, target.subject.empty() ? "" : ": ",
                                       severity_label(severity), printable(message));
  send_to_syslog(target, severity, text);
  std::fputs(fmt::format("{}: {}", target.program, text).c_str(), stderr);
}

void write_system_log(Severity severity, std::string_view message) {
  send_to_syslog({.syslog = connect_to_syslog("/dev/log")}, severity, printable(message) + "\n");
}

}  // namespace rdma_probe::job
