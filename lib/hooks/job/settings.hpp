#pragma once

#include <string>
#include <vector>

#include "base/config_file.hpp"
#include "base/deadline.hpp"

namespace rdma_probe::job {

// The keys at the top of the configuration file.
struct JobSettings {
  Path state_dir = "/run/rdma-probe";
  Path sysroot = "/";
  Path squeue;  // empty: look in the usual places
  Duration cache_timeout = 10s;
  Duration sweep_interval = 60s;
};

// A wrong entry keeps its default, and adds a line to `problems` that starts with its file, line and key.
JobSettings job_settings(const std::vector<ConfigEntry>& entries, std::vector<std::string>& problems);

// These two throw UsageError with what to write instead.
Path absolute_path_setting(const ConfigEntry& entry);
Duration seconds_setting(const ConfigEntry& entry);

}  // namespace rdma_probe::job
