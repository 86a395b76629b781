#include <fmt/format.h>

#include "base/text.hpp"
#include "node/partitions.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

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
  Words{sentence(fmt::format("{}{} differs from that of similar nodes", setting.label, owners_of(difference))),
        {fmt::format("It is {} on {}, but {} on {}.", difference.value, nodes, difference.usual_value, usual_nodes)},
        sentence(setting.next_step)}
      .enter_in(finding);
  return finding;
}

Words no_gpudirect_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  std::string error;
  for (const Trial& trial : fabric.run.trials) {
    if (trial.measurement.purpose == Purpose::gpu_path && trial.outcome.failure &&
        trial.measurement.client == fabric.ports[conclusion.port].ref)
      error = trial.outcome.failure->reason;
  }
  const Message message(error);
  return {"It lacks GPUDirect RDMA, so a job's traffic would be copied through host memory.",
          {"Similar nodes have it.", message.as_ground()},
          message.advice.value_or("Compare its GPU driver and kernel modules with a good node's.")};
}

Words other_partition_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  return {fmt::format("NCCL would take the wrong partition on {}.", nodes_of(fabric, conclusion.members)),
          {"It takes index 0, where the ports are not full members.",
           fmt::format("{} has {}.", fabric.label(conclusion.port),
                       node::describe_partition_keys(fabric.ports[conclusion.port].nic().partition_keys))},
          "Set NCCL_IB_PKEY to the index of the job's key."};
}

}  // namespace rdma_probe::report
