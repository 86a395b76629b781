#pragma once

#include <optional>

#include "job/job.hpp"
#include "job/settings.hpp"
#include "node/model.hpp"

namespace rdma_probe::job {

// <state_dir>/job-<id>/topology.json
Path job_topology_path(const JobSettings& settings, JobId job);
// Writes topology.json and hwloc.xml into the job's folder. The slow part of discovery is kept in <state_dir>/node
// until the next boot or a change of devices; the ports are read every time. Throws Error.
void write_job_topology(const JobSettings& settings, const Job& job);

// The model in a topology.json as the prolog saw it. Absent if the file is missing, damaged or of another boot.
std::optional<node::NodeModel> read_job_topology(const Path& file, const Path& sysroot = "/");
// The same with the ports as they are now. Neither function throws.
std::optional<node::NodeModel> load_job_topology(const Path& file, const Path& sysroot = "/");

}  // namespace rdma_probe::job
