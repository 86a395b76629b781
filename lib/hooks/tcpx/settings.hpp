#pragma once

#include <string>
#include <vector>

#include "base/fields.hpp"
#include "job/settings.hpp"
#include "tcpx/profile.hpp"

namespace rdma_probe::tcpx {

enum class PullPolicy { missing, always, never };
RDMA_PROBE_ENUM_NAMES(PullPolicy, "missing", "always", "never")

// [tcpx] and the sections below it.
struct TcpxSettings {
  bool enabled = true;  // false also when a mistake leaves in doubt what to start, or where
  std::string machine_type;
  std::string metadata_host;
  Path docker_socket = "/var/run/docker.sock";
  Path socket_root = "/run";
  Path credential_helper;
  Path modprobe = "/sbin/modprobe";
  PullPolicy pull = PullPolicy::missing;
  Duration metadata_timeout = 10s;
  Duration docker_timeout = 30s;
  Duration ready_timeout = 120s;
  Duration start_timeout = 360s;
  Duration stop_timeout = 60s;
  std::vector<Profile> profiles = builtin_profiles();
};

// All that the prolog and the epilog take from the configuration file.
struct HookSettings {
  job::JobSettings job;
  TcpxSettings tcpx;
  // One line for each mistake outside [probe], starting with its file, line and key.
  std::vector<std::string> problems;
};

// Never throws for what the file holds, or for a file that cannot be read: those are `problems`.
HookSettings load_hook_settings(const Path& config_file);

}  // namespace rdma_probe::tcpx
