#include "tcpx/job_service.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "gpu_nic/layout.hpp"
#include "job/log.hpp"
#include "job/root_files.hpp"
#include "job/slurm_jobs.hpp"
#include "job/state.hpp"
#include "node/affinity.hpp"
#include "tcpx/containers.hpp"
#include "tcpx/life_cycle.hpp"
#include "tcpx/machine_type.hpp"
#include "tcpx/nccl_environment.hpp"
#include "tcpx/socket_dirs.hpp"
#include "tcpx/trusted_paths.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr std::size_t max_layout_bytes = std::size_t{1} << 20;

gpu_nic::GpuNicLayout read_layout(const Path& file) {
  try {
    return gpu_nic::parse_gpu_nic_layout(read_text_file(file, max_layout_bytes), file.string());
  } catch (const UsageError& error) {
    throw Error("{}; 'slurm-nodeconf gpu-nic-topology' prints this file for the node", error.what());
  }
}

std::vector<std::string> checked_data_interfaces(const Path& file, const std::optional<node::NodeModel>& model) {
  const gpu_nic::GpuNicLayout layout = read_layout(file);
  for (const std::string& fault : gpu_nic::layout_faults(layout)) job::log_warning("{}: {}", file.string(), fault);
  if (model) {
    const auto mismatches = gpu_nic::layout_mismatches(layout, *model);
    if (!mismatches.empty())
      job::log_warning("{} does not match the hardware: {}", file.string(), join(mismatches, "; "));
  }
  std::vector<std::string> names;
  for (const gpu_nic::NicQueues& nic : layout.gpu_rxq_configs) names.push_back(nic.ifname);
  return names;
}

std::vector<std::string> interfaces_beside_gpus(const node::NodeModel& model) {
  std::map<std::string, std::string> by_address;
  for (const Nic& nic : model.interfaces) {
    if (node::nearest_gpu_distance(model.gpus, nic) == PciDistance::pcie_switch)
      by_address[nic.pci->address] = nic.name;
  }
  std::vector<std::string> names;
  names.reserve(by_address.size());
  for (const auto& entry : by_address) names.push_back(entry.second);
  return names;
}

JobInterfaces job_interfaces(const HookSettings& settings, const Profile& profile,
                             const std::optional<node::NodeModel>& model) {
  JobInterfaces interfaces{.control = default_route_interface(settings.job.sysroot)};
  if (!profile.gpu_nic_topology.empty()) {
    interfaces.data = checked_data_interfaces(profile.gpu_nic_topology, model);
  } else if (model) {
    interfaces.data = interfaces_beside_gpus(*model);
  }
  return interfaces;
}

// The daemon would stop reading at a byte-order mark, and start with no NICs.
void use_copy_if_marked(const job::JobSettings& settings, Path& file) {
  if (file.empty() || static_cast<unsigned char>(read_file(file, max_layout_bytes)[0]) < 0x80) return;
  const Path copy = settings.state_dir / "gpu-nic-topology" / file.filename();
  job::make_trusted_folder(copy.parent_path());
  job::publish_file(copy, read_text_file(file, max_layout_bytes));
  file = copy;
}

std::vector<std::string> other_users(const std::optional<DaemonRecord>& record, job::JobId job) {
  std::vector<std::string> others;
  if (!record) return others;
  for (const DaemonUser& user : record->users) {
    if (user.job != job) others.push_back(std::to_string(user.job));
  }
  return others;
}

bool others_may_use_gpus(const job::JobSettings& settings, const job::Job& job,
                         const std::optional<node::NodeModel>& model) {
  if (job.gpus.empty()) return job::has_other_jobs(settings, job.id);
  return job.gpus.size() < (model && !model->gpus.empty() ? model->gpus.size() : a3_gpu_count);
}

// Abstract sockets have no owner, so every process on the node can have the buffers that receive the job's data.
bool others_could_reach_daemon(const HookSettings& settings, const Profile& profile, const job::Job& job) try {
  return !profile.has_socket_dir && job::may_share_nodes_with_other_users(settings.job, job.id);
} catch (const Error& error) {
  throw DaemonWithheld("Slurm does not say whether the job has its nodes alone: {}", error.what());
}

constexpr const char* needs_whole_nodes =
    "other users on the node could reach its GPU buffers through the daemon; ask for whole nodes (--exclusive)";

std::vector<job::TaskVariable> without_daemon(std::string_view reason, bool on_all_its_nodes) {
  job::log_error("the job runs without TCPX on this node: {}", reason);
  return {{"RDMA_PROBE_NO_TCPX", printable(reason), job::VariableScope::nccl,
           on_all_its_nodes ? job::VariableAction::set_default : job::VariableAction::refuse}};
}

std::vector<job::TaskVariable> start_service(const HookSettings& settings, Profile profile, const job::Job& job,
                                             const std::optional<node::NodeModel>& model) {
  if (const auto unsafe = untrusted_daemon_paths(settings.tcpx, profile); !unsafe.empty()) {
    throw DaemonWithheld("{}", join(unsafe, "; "));
  }
  const JobInterfaces interfaces = job_interfaces(settings, profile, model);
  use_copy_if_marked(settings.job, profile.gpu_nic_topology);
  try {
    acquire_daemon(settings, profile, job);
  } catch (const OutOfGpuMemory& error) {
    if (!others_may_use_gpus(settings.job, job, model)) throw;
    throw DaemonWithheld(
        "the daemon needs memory on every GPU, and other jobs may hold it; ask for whole nodes (--exclusive): {}",
        error.what());
  }
  const DaemonRecord record = load_daemon_record(settings.job).value_or(new_daemon_record(settings));
  // A daemon that something else started for this job has no path for its leader.
  const job::JobId named_after = record.involves(job.id) ? job.leader.value_or(job.id) : job.id;
  return nccl_environment(profile, interfaces, socket_dir_of(record.socket_root, named_after));
}

}  // namespace

std::vector<job::TaskVariable> provide_tcpx(const HookSettings& settings, const Profile& profile, const job::Job& job,
                                            const std::optional<node::NodeModel>& model) {
  try {
    // The other components of a heterogeneous job may have asked otherwise.
    if (others_could_reach_daemon(settings, profile, job)) return without_daemon(needs_whole_nodes, !job.leader);
    return start_service(settings, profile, job, model);
  } catch (const DaemonWithheld& reason) {
    return without_daemon(reason.what(), false);
  }
}

std::vector<std::string> describe_tcpx_start(const HookSettings& settings, const Profile& profile, const job::Job& job,
                                             const std::optional<node::NodeModel>& model) {
  if (const auto unsafe = untrusted_daemon_paths(settings.tcpx, profile); !unsafe.empty()) {
    return {"would start no TCPX daemon: " + join(unsafe, "; ")};
  }
  const JobInterfaces interfaces = job_interfaces(settings, profile, model);
  std::vector<std::string> steps;
  const auto record = load_daemon_record(settings.job);
  if (const auto others = other_users(record, job.id); !others.empty() && !record->container_id.empty()) {
    steps.push_back(fmt::format("would share {}{} with job {}, if both still run and are one user's",
                                daemon_name_prefix, record->owner, join(others, ", ")));
  } else {
    steps = {fmt::format("would use the {} profile, through {}, with pull = \"{}\"", profile.name,
                         settings.tcpx.docker_socket.string(), name_of(settings.tcpx.pull)),
             "would run, if its image has changed: " + describe_container(installer_spec(settings, profile, job.id)),
             "would start: " + describe_container(daemon_spec(settings, profile, job.id)),
             fmt::format("would wait up to {} for '{}'", format_duration(settings.tcpx.ready_timeout),
                         profile.ready_marker)};
  }
  if (!profile.has_socket_dir) steps.emplace_back("would do none of that unless the job has its nodes alone");
  const Path socket_dir = socket_dir_of(settings.tcpx.socket_root, job.leader.value_or(job.id));
  for (const job::TaskVariable& variable : nccl_environment(profile, interfaces, socket_dir)) {
    steps.push_back(fmt::format("would give the job {}={}", variable.name, variable.value));
  }
  return steps;
}

std::string describe_tcpx_stop(const HookSettings& settings, const job::Job& job) {
  const auto record = load_daemon_record(settings.job);
  if (!record) return "no TCPX daemon is on record, so none would be stopped";
  const auto others = other_users(record, job.id);
  if (others.empty()) return fmt::format("would stop and remove {}{}", daemon_name_prefix, record->owner);
  return fmt::format("would leave {}{} to job {}, unless Slurm says that it is gone", daemon_name_prefix, record->owner,
                     join(others, ", "));
}

}  // namespace rdma_probe::tcpx
