#pragma once

// spank.h needs <cstdint> first, and declares the hooks without C linkage.
#include <cstdint>
extern "C" {
#include <slurm/spank.h>
}

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::plugin {

// Set by srun for the step's tasks: "FALLBACK COMMAND", the status to end with when no verdict arrives (0 to go on),
// and whether the step's command is the user's (1) or ours (0).
inline constexpr const char* gate_variable = "SLURM_RDMA_PROBE_GATE";

// In srun.
void register_options(spank_t spank);
void notice_probe_arguments();
void start_coordinator();
void announce_step(spank_t spank);

// In slurmstepd, and then in each task.
void prepare_gate(spank_t spank);
void remember_mount_namespace();
void pass_gate(spank_t spank);
void apply_job_environment(spank_t spank);

// The task's environment, which is not this process's own.
std::vector<std::string> task_environment(spank_t spank);
std::optional<std::string> task_variable(spank_t spank, const std::string& name);
bool is_srun_step(spank_t spank);
// In `init`, for Slurm takes other plugins' options out of the environment after it.
void remember_container_options(spank_t spank);
// Whether the step starts a container, and neither its options nor its command name this folder of the host.
bool container_may_lack(spank_t spank, const std::string& folder);
// rdma-probe, in the same prefix as this plugin.
Path program_path();

}  // namespace rdma_probe::plugin
