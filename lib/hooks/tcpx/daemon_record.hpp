#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

struct DaemonUser {
  job::JobId job = 0;
  int restart_count = 0;
  std::string node_name;
  std::optional<uid_t> uid;
  std::optional<job::JobId> leader;  // of a heterogeneous job, whose path is given to all its components
  RDMA_PROBE_FIELDS(job, restart_count, node_name, uid, leader)
};

// <state_dir>/tcpx.json: the node's one daemon, and the jobs that use it. It is saved before each change is made, so
// that whoever comes after a `kill -9` knows what there may be to undo.
struct DaemonRecord {
  std::string schema = "rdma-probe-tcpx/1";
  std::string boot_id;
  std::string docker_socket;
  std::string socket_root;
  job::JobId owner = 0;         // the job after which the container and its socket folder are named
  std::string container_id;     // set only while the daemon is in service
  job::JobId changing_job = 0;  // the job that is starting or stopping it
  std::vector<DaemonUser> users;
  RDMA_PROBE_FIELDS(schema, boot_id, docker_socket, socket_root, owner, container_id, changing_job, users)

  bool involves(job::JobId job) const;
};

Path daemon_record_path(const job::JobSettings& settings);
DaemonRecord new_daemon_record(const HookSettings& settings);
// Absent if there is none, or it is damaged. After a reboot it has no users and no daemon in service.
std::optional<DaemonRecord> load_daemon_record(const job::JobSettings& settings);
void save_daemon_record(const job::JobSettings& settings, const DaemonRecord& record);

}  // namespace rdma_probe::tcpx
