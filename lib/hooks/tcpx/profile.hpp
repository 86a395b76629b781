#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::tcpx {

// How one GPUDirect stack is installed and run. In the daemon's lists and in `env`, {socket_dir}, {library_dir},
// {gpu_nic_topology} and {gpu_nic_topology_dir} stand for those paths.
struct Profile {
  std::string name;
  std::vector<std::string> machine_types;

  std::string installer_image;
  std::vector<std::string> installer_args;
  std::vector<std::string> installer_mounts;  // besides the folder above library_dir
  Path library_dir;

  std::string daemon_image;
  std::vector<std::string> daemon_entrypoint;  // empty: the image's own
  std::vector<std::string> daemon_args;
  std::vector<std::string> daemon_env;
  std::vector<std::string> daemon_mounts;
  std::string ready_marker;
  std::vector<std::string> fatal_markers;

  std::map<std::string, std::string> env;  // from the configuration, over the profile's own; "" takes one away

  // What sets the two stacks apart, beyond settings.
  Path gpu_nic_topology;  // empty: the daemon discovers the layout
  bool has_socket_dir = false;
  bool unlimited_memlock = false;
  std::string kernel_module;
  Path module_device;
};

// "tcpx" and "tcpxo". The images of each are a pair that Google releases together.
std::vector<Profile> builtin_profiles();

std::string fill_placeholders(std::string text, const Profile& profile, const Path& socket_dir);

}  // namespace rdma_probe::tcpx
