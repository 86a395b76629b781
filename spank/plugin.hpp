#pragma once

// spank.h needs <cstdint> first, and declares the hooks without C linkage.
#include <cstdint>
extern "C" {
#include <slurm/spank.h>
}

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace rdma_probe::plugin {

// Set by srun for the step's tasks: "STRICT COMMAND". The first is 3 if the step must end when no verdict arrives, else
// 0; the second says whether the step's command is the user's (1) or ours (0). It is the same in every release, so that
// a node with another one still holds its tasks back, and is named.
inline constexpr const char* gate_variable = "SLURM_RDMA_PROBE_GATE";
// The value of fault-status, or 0.
inline constexpr const char* fault_status_variable = "SLURM_RDMA_PROBE_FAULT_STATUS";
// In place of both, once a step of our own has had the verdict: what the step must end with, or 0.
inline constexpr const char* decided_variable = "SLURM_RDMA_PROBE_DECIDED";
// Beside both, while that step still has the agents: this one's tasks only wait for the verdict.
inline constexpr const char* only_waits_variable = "SLURM_RDMA_PROBE_ONLY_WAITS";
// Set in the mode nccl, whose ranks must run where the command will.
inline constexpr const char* runs_ranks_variable = "SLURM_RDMA_PROBE_RUNS_RANKS";

// In srun.
void register_options(spank_t spank);
void notice_probe_arguments();
void start_coordinator();
void announce_step(spank_t spank);
// Whether this step has --rdma-probe, be it `off`.
bool has_probe_option();
void check_before_first_step(spank_t spank, std::span<char*> site_arguments);
bool is_only_spank_plugin();
// Only a fresh start can change the command line of srun or sbatch. It returns if that fails.
void restart_as(const std::vector<std::string>& words, const char* marker_variable);

// A node without the plugin would start the command at once. So srun puts a shell that waits for the verdict in front
// of it, where the command ends with so many empty words, and the plugin on each node takes the shell away again.
inline constexpr std::size_t shell_gate_word_count = 3;
std::string shell_gate_script();
void add_shell_gate(spank_t spank);
void remove_shell_gate(spank_t spank);
bool had_shell_gate();
// The command's first three places, for the caller to fill. If it had a shell, the command is moved behind them again.
std::span<char*> reopen_room_before_command(spank_t spank);

// In sbatch. `name` is without "rdma-".
bool means_off(std::string_view mode);
void remember_batch_option(const std::string& name, const char* value);
void pass_on_sbatch_options(spank_t spank);

// Before the script, and in its steps.
void restore_earlier_output(spank_t spank);
void notice_skipped_check(spank_t spank);
void check_batch_job(spank_t spank, std::span<char*> site_arguments);

// In slurmstepd, and then in each task.
void prepare_gate(spank_t spank);
void pass_gate(spank_t spank);
void apply_job_environment(spank_t spank);
void note_missing_tcpx(const std::string& reason, bool others_may_have_it);
void refuse_step_without_tcpx(spank_t spank);
// In slurmstepd, after each task.
void tell_link_news(spank_t spank);
// Where the prolog keeps its files for this job.
Path job_state_folder(spank_t spank);

struct StepShape {
  std::uint32_t job = 0;
  std::uint32_t step = 0;
  std::uint32_t nodes = 0;
  std::uint32_t tasks = 0;
};

StepShape shape_of_step(spank_t spank);

// The task's environment, which is not this process's own.
std::vector<std::string> task_environment(spank_t spank);
std::optional<std::string> task_variable(spank_t spank, const std::string& name);
// Without its closing null pointer.
std::span<char*> step_command(spank_t spank);
void remove_probe_variables(spank_t spank);
bool is_batch_step(spank_t spank);
bool is_srun_step(spank_t spank);
// rdma-probe, in the same prefix as this plugin.
Path program_path();

}  // namespace rdma_probe::plugin
