#include "cli/job_gpus.hpp"

#include <algorithm>

#include "agent/step_gpus.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace rdma_probe::commands {
namespace {

// Under ConstrainDevices CUDA_VISIBLE_DEVICES counts from 0, and only Slurm's own variables say which GPUs those are.
std::vector<std::string> addresses_by_index(const std::vector<InventoryGpu>& gpus) {
  std::vector<std::string> addresses;
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"}) {
    for (const std::string& word : split(environment_value(name).value_or(""), ",")) {
      const std::size_t index = parse_number<std::size_t>(word).value_or(gpus.size());
      if (index >= gpus.size())
        throw UsageError("cannot tell which GPU {}={} is; run the export where CUDA's driver loads", name, word);
      addresses.push_back(gpus[index].pci);
    }
    if (!addresses.empty()) break;
  }
  return addresses;
}

std::vector<std::string> visible_addresses(const std::vector<InventoryGpu>& gpus) try {
  return transport::step_gpu_addresses(transport::GpuRuntime::cuda);
} catch (const Error&) {
  return addresses_by_index(gpus);
}

}  // namespace

void number_gpus_as_the_job_does(RunRecord& report, std::optional<std::string>& node,
                                 std::vector<std::string>& warnings) {
  if (!agent::step_has_gpus() && !environment_value("SLURM_JOB_GPUS")) return;
  const std::string here = environment_value("SLURMD_NODENAME").value_or(local_host_name());
  const bool is_reported = std::ranges::count(report.nodes, here, &Inventory::name) > 0;
  for (Inventory& each : report.nodes) {
    if (each.gpus.empty() || (is_reported && each.name != here)) continue;
    std::vector<InventoryGpu> visible;
    for (const std::string& address : visible_addresses(each.gpus)) {
      const auto found = std::ranges::find(each.gpus, address, &InventoryGpu::pci);
      if (found == each.gpus.end())
        throw UsageError("the report has no GPU {} on {}; export from a scan of this node", address, each.name);
      visible.push_back(*found);
    }
    if (std::ranges::equal(visible, each.gpus, {}, &InventoryGpu::pci, &InventoryGpu::pci)) continue;
    each.gpus = std::move(visible);
    if (!is_reported) continue;
    if (node.value_or(here) != here)
      throw UsageError("the job's GPUs on {0} may differ from those here; run the export on {0}", node.value_or(here));
    if (!node)
      warnings.push_back(fmt::format("this is for {} alone, since the job may have other GPUs elsewhere", here));
    node = here;
  }
}

}  // namespace rdma_probe::commands
