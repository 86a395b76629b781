#pragma once

#include <string>

#include "base/process.hpp"
#include "nodeconf/cpu_shape.hpp"
#include "nodeconf/slurm_config.hpp"

namespace rdma_probe::doctor {

struct SlurmSite {
  nodeconf::SlurmConfig config;
  Path file;  // slurm.conf; empty where this host has none, and `config` is the controller's answer

  // Relative paths in slurm.conf start from its folder.
  Path resolve(const std::string& path) const { return file.parent_path() / path; }
  // Whether the controller hands out slurm.conf and plugstack.conf.
  bool configless() const;
};

// From this host's file, wherever Slurm keeps it, or else from the controller. Throws Error.
SlurmSite find_slurm_site();
// Runs the srun on PATH with one option, such as --help. Throws Error if it cannot start or does not end.
ProcessOutput ask_srun(const char* option);

// That of the srun on PATH, or else the one that this program was built for.
nodeconf::SlurmVersion slurm_release();

}  // namespace rdma_probe::doctor
