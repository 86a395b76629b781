#include "tcpx/nccl_environment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "job/log.hpp"
#include "tcpx/system_tools.hpp"

namespace rdma_probe::tcpx {
namespace {

using Variables = std::map<std::string, std::string>;

// The CPU bindings are left to the plugin, which derives them from the NICs: Google's lists need all 208 CPUs.
// NCCL prefers a plugin that it finds, so Google's NCCL_NET would only break a container that lacks it.
Variables tcpx_variables(const JobInterfaces& interfaces) {
  return {{"NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX", "{socket_dir}"},
          {"NCCL_GPUDIRECTTCPX_CTRL_DEV", interfaces.control},
          {"NCCL_GPUDIRECTTCPX_SOCKET_IFNAME", join(interfaces.data, ",")},
          {"NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS", "500000"},
          {"NCCL_ALGO", "Ring"},
          {"NCCL_PROTO", "Simple"},
          {"NCCL_NSOCKS_PERTHREAD", "4"},
          {"NCCL_SOCKET_NTHREADS", "1"},
          {"NCCL_DYNAMIC_CHUNK_SIZE", "524288"},
          {"NCCL_BUFFSIZE", "4194304"},
          {"NCCL_P2P_PXN_LEVEL", "0"}};
}

Variables tcpxo_variables(const JobInterfaces& interfaces) {
  return {{"NCCL_LIB_DIR", "{library_dir}"},
          {"NCCL_FASTRAK_CTRL_DEV", interfaces.control},
          {"NCCL_FASTRAK_IFNAME", join(interfaces.data, ",")},
          {"NCCL_FASTRAK_NUM_FLOWS", "2"},
          {"NCCL_FASTRAK_USE_SNAP", "1"},
          {"NCCL_FASTRAK_USE_LLCM", "1"},
          {"NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY", "/dev/aperture_devices"},
          {"NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL", "0"},
          {"NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING", "0"},
          {"NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS", "600000"},
          {"NCCL_PROTO", "Simple,LL128"},
          {"NCCL_MIN_NCHANNELS", "4"},
          {"NCCL_NVLSTREE_MAX_CHUNKSIZE", "131072"},
          {"NCCL_BUFFSIZE", "8388608"},
          {"NCCL_TUNER_PLUGIN", "libnccl-tuner.so"},
          {"NCCL_TUNER_CONFIG_PATH", "{library_dir}/a3plus_tuner_config.textproto"},
          {"NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE", "{library_dir}/a3plus_guest_config.textproto"}};
}

Variables common_variables(const JobInterfaces& interfaces) {
  return {{"NCCL_SOCKET_IFNAME", interfaces.control},
          {"NCCL_CROSS_NIC", "0"},
          {"NCCL_NET_GDR_LEVEL", "PIX"},
          {"NCCL_P2P_NET_CHUNKSIZE", "524288"},
          {"NCCL_P2P_PCI_CHUNKSIZE", "524288"},
          {"NCCL_P2P_NVL_CHUNKSIZE", "1048576"},
          {"LD_LIBRARY_PATH", "{library_dir}"}};
}

bool only_we_can_change(const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// The script changes with each release of the plugin, which checks some of the values. It also sets
// CUDA_VISIBLE_DEVICES, which is Slurm's to set.
Variables installed_variables(const Path& library_dir) {
  const Path script = library_dir / "nccl-env-profile.sh";
  Variables variables;
  if (access(script.c_str(), F_OK) != 0) return variables;
  try {
    if (!only_we_can_change(script) || !only_we_can_change(library_dir)) throw Error("other users can change it");
    const std::string output = run_system_tool(
        {"/bin/bash", "-c", R"(export NCCL_LIB_DIR=$1; . "$2" >&2; env -0)", "bash", library_dir, script}, "",
        Deadline(10s));
    for (const std::string& entry : split(output, std::string_view("\0", 1))) {
      const auto equals = entry.find('=');
      const bool wanted = entry.starts_with("NCCL_") && equals < entry.size() - 1;
      if (wanted) variables[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  } catch (const Error& error) {
    job::log_warning("{} is passed over: {}", script.string(), error.what());
  }
  return variables;
}

job::VariableAction action_for(const std::string& name, const std::string& value) {
  if (name == "LD_LIBRARY_PATH") return job::VariableAction::prepend;
  return value.find("{socket_dir}") == std::string::npos ? job::VariableAction::set_default
                                                         : job::VariableAction::per_job;
}

}  // namespace

std::string default_route_interface(const Path& sysroot) {
  std::map<unsigned, std::string> by_metric;
  for (const std::string& line : split(read_attribute(sysroot / "proc/net/route").value_or(""), "\n")) {
    const auto columns = split(line, " \t");  // interface, destination, gateway, flags, two counts, metric, mask
    if (columns.size() >= 8 && columns[1] == "00000000" && columns[7] == "00000000") {
      by_metric.emplace(parse_number<unsigned>(columns[6]).value_or(0), columns[0]);
    }
  }
  return by_metric.empty() ? "" : by_metric.begin()->second;
}

std::vector<job::TaskVariable> nccl_environment(const Profile& profile, const JobInterfaces& interfaces,
                                                const Path& socket_dir) {
  // merge() keeps what is there, so the strongest comes first.
  Variables variables = profile.env;
  if (profile.name == "tcpxo") variables.merge(installed_variables(profile.library_dir));
  variables.merge(profile.name == "tcpxo" ? tcpxo_variables(interfaces) : tcpx_variables(interfaces));
  variables.merge(common_variables(interfaces));
  std::vector<job::TaskVariable> result;
  for (const auto& [name, value] : variables) {
    if (value.empty()) continue;
    result.push_back(
        {name, fill_placeholders(value, profile, socket_dir), job::VariableScope::nccl, action_for(name, value)});
  }
  return result;
}

}  // namespace rdma_probe::tcpx
