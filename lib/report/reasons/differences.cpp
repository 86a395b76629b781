#include <fmt/format.h>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "node/partitions.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string host_list_of(const fabric::Fabric& fabric, const std::vector<std::uint32_t>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const std::uint32_t node : nodes) names.push_back(fabric.nodes[node].name);
  return fold_hostlist(std::move(names));
}

// " of mlx5_3", " of GPU 0000:18:00.0" or " of 8 NICs".
std::string owners_of(const Difference& difference) {
  constexpr std::size_t most_named = 3;
  const std::vector<std::string>& devices = difference.devices;
  const bool gpus = traits_of(difference.setting).owner == SettingOwner::gpu;
  if (devices.empty()) return "";
  if (devices.size() > most_named) return " of " + counted(devices.size(), gpus ? "GPU" : "NIC");
  return (gpus ? " of GPU " : " of ") + join(devices, ", ");
}

}  // namespace

Finding describe_difference(const fabric::Fabric& fabric, const Difference& difference) {
  const SettingTraits& setting = traits_of(difference.setting);
  const std::string nodes = host_list_of(fabric, difference.nodes);
  const std::string usual_nodes = host_list_of(fabric, difference.usual_nodes);
  Finding finding{.kind = FindingKind::node,
                  .code = Cause::differs,
                  .nodes = nodes,
                  .setting = std::string(setting.name),
                  .value = difference.value,
                  .usual_value = difference.usual_value,
                  .usual_nodes = usual_nodes};
  if (difference.nodes.size() == 1) finding.node = nodes;
  finding.reason = fmt::format("{}{} is {} on {}, but {} on {}; {}", setting.label, owners_of(difference),
                               difference.value, nodes, difference.usual_value, usual_nodes, setting.next_step);
  return finding;
}

std::string no_gpudirect_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  std::string error;
  for (const Trial& trial : fabric.run.trials) {
    if (trial.measurement.purpose == Purpose::gpu_path && trial.outcome.failure &&
        trial.measurement.client == fabric.ports[conclusion.port].ref)
      error = trial.outcome.failure->reason;
  }
  return "like nodes have GPUDirect RDMA, but here a job's traffic would be copied through host memory: " + error;
}

std::string other_partition_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  return fmt::format(
      "on {} NCCL would take the partition at index 0, where the ports are not full members; {} has {}: set "
      "NCCL_IB_PKEY to the index of the job's key",
      nodes_of(fabric, conclusion.members), fabric.label(conclusion.port),
      node::describe_partition_keys(fabric.ports[conclusion.port].nic().partition_keys));
}

}  // namespace rdma_probe::report
