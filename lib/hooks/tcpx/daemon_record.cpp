#include "tcpx/daemon_record.hpp"

#include <algorithm>

#include "job/state.hpp"
#include "job/stored.hpp"

namespace rdma_probe::tcpx {

bool DaemonRecord::involves(job::JobId job) const {
  return changing_job == job ||
         std::any_of(users.begin(), users.end(), [job](const DaemonUser& user) { return user.job == job; });
}

Path daemon_record_path(const job::JobSettings& settings) { return settings.state_dir / "tcpx.json"; }

DaemonRecord new_daemon_record(const HookSettings& settings) {
  return {.boot_id = job::current_boot_id(settings.job.sysroot),
          .docker_socket = settings.tcpx.docker_socket,
          .socket_root = settings.tcpx.socket_root};
}

std::optional<DaemonRecord> load_daemon_record(const job::JobSettings& settings) {
  auto record = job::load_stored<DaemonRecord>(daemon_record_path(settings));
  if (!record || !record->docker_socket.starts_with('/') || !record->socket_root.starts_with('/')) return std::nullopt;
  if (const std::string boot_id = job::current_boot_id(settings.sysroot);
      job::is_other_boot(record->boot_id, boot_id)) {
    record->boot_id = boot_id;
    record->container_id.clear();
    record->changing_job = 0;
    record->users.clear();
  }
  return record;
}

void save_daemon_record(const job::JobSettings& settings, const DaemonRecord& record) {
  job::publish_file(daemon_record_path(settings), job::stored_text(record));
}

}  // namespace rdma_probe::tcpx
