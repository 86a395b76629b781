#pragma once

#include <string>
#include <vector>

#include "job/task_environment.hpp"
#include "tcpx/profile.hpp"

namespace rdma_probe::tcpx {

struct JobInterfaces {
  std::string control;            // empty where it is not known
  std::vector<std::string> data;  // those that carry GPU traffic
};

// The interface of the main table's default route; empty if there is none.
std::string default_route_interface(const Path& sysroot);

// What NCCL needs to use the profile's daemon. Where the installer left an nccl-env-profile.sh, its NCCL_* variables
// beat the built-in ones, and the configuration beats both.
std::vector<job::TaskVariable> nccl_environment(const Profile& profile, const JobInterfaces& interfaces,
                                                const Path& socket_dir);

}  // namespace rdma_probe::tcpx
