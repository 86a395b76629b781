#include "tcpx/trusted_paths.hpp"

#include <fmt/format.h>

#include "job/root_files.hpp"

namespace rdma_probe::tcpx {

HookSettings load_trusted_hook_settings(const Path& config_file, const job::Owners& owners) {
  const auto reason = job::why_untrusted(config_file, owners);
  if (!reason) return load_hook_settings(config_file);
  HookSettings settings;
  if (job::path_present(config_file)) {
    settings.tcpx.enabled = false;
    settings.problems.push_back(
        fmt::format("{} is passed over, and no TCPX daemon starts: {}", config_file.string(), *reason));
  }
  return settings;
}

std::vector<std::string> untrusted_daemon_paths(const TcpxSettings& settings, const Profile& profile,
                                                const job::Owners& owners) {
  // Docker's socket is open to its group by design, and the installer sets the mode of the folder that it fills.
  const std::pair<const char*, Path> paths[] = {{"socket_root", profile.has_socket_dir ? settings.socket_root : ""},
                                                {"docker_socket", settings.docker_socket.parent_path()},
                                                {"library_dir", profile.library_dir.parent_path()},
                                                {"gpu_nic_topology", profile.gpu_nic_topology},
                                                {"credential_helper", settings.credential_helper},
                                                {"modprobe", profile.kernel_module.empty() ? "" : settings.modprobe}};
  std::vector<std::string> problems;
  for (const auto& [key, path] : paths) {
    const auto reason = path.empty() ? std::nullopt : job::why_untrusted(path, owners);
    if (reason) problems.push_back(fmt::format("{}: {}", key, *reason));
  }
  return problems;
}

}  // namespace rdma_probe::tcpx
