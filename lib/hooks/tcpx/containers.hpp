#pragma once

#include "job/job.hpp"
#include "tcpx/docker.hpp"
#include "tcpx/settings.hpp"

// Our two containers: what they are, and how each runs from start to end.

namespace rdma_probe::tcpx {

// Only containers with these labels are ever stopped or removed.
inline constexpr const char* role_label = "rdma-probe.role";  // "daemon" or "installer"
inline constexpr const char* job_label = "rdma-probe.job";
inline constexpr const char* boot_label = "rdma-probe.boot";
inline constexpr const char* daemon_name_prefix = "receive-datapath-manager-";

ContainerSpec installer_spec(const HookSettings& settings, const Profile& profile, job::JobId job);
ContainerSpec daemon_spec(const HookSettings& settings, const Profile& profile, job::JobId job);
// The `docker run` line that would do the same.
std::string describe_container(const ContainerSpec& spec);

// Runs the installer, unless library_dir already holds what the image with this id installs. Throws Error.
void install_plugin(const Docker& docker, const HookSettings& settings, const Profile& profile, job::JobId job,
                    const std::string& image_id);

struct DaemonReadiness {
  std::string problem;       // empty when the daemon can be used
  bool marker_seen = false;  // from then on it handles SIGTERM
  bool out_of_gpu_memory = false;
};
// Reads only the log: connecting to the daemon's sockets can make it exit.
DaemonReadiness await_daemon(const Docker& docker, const std::string& id, const Profile& profile, Duration timeout);

// Never throws.
void log_last_lines(const Docker& docker, const std::string& id, std::string_view name);
// Throws Error if it may still be running. Failing to remove a stopped one is only logged.
void stop_and_remove(const Docker& docker, const Container& container, Duration grace);

}  // namespace rdma_probe::tcpx
