#include "agent/step_gpus.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/gpus.hpp"

namespace rdma_probe::agent {
namespace {

using transport::GpuRuntime;

// Eight GPUs without the persistence daemon take some twenty seconds to wake.
Duration start_limit(const protocol::AgentSettings& settings) {
  return from_seconds(std::min(30 * settings.bench.timeout_s, 50.0));
}

}  // namespace

bool step_has_gpus() {
  const auto names_some = [](const char* variable) {
    const auto value = environment_value(variable);
    return value && value != "NoDevFiles" && value != "-1";
  };
  return names_some("SLURM_STEP_GPUS") || names_some("CUDA_VISIBLE_DEVICES") || names_some("ROCR_VISIBLE_DEVICES");
}

StepGpus::StepGpus(const protocol::AgentSettings& settings, const std::vector<node::Gpu>& node_gpus)
    : own_runtime_(node::are_amds(node_gpus) ? GpuRuntime::rocm : GpuRuntime::cuda),
      start_limit_(start_limit(settings)) {
  if (settings.proves_gpu_paths) start(own_runtime_, true);
  for (const protocol::MemoryChoice& memory : {settings.client_memory, settings.server_memory}) {
    if (!memory.gpu) continue;
    start(runtime_of(memory), false);
    require(memory, settings.client_memory.gpu && settings.server_memory.gpu);
  }
}

void StepGpus::start(GpuRuntime runtime, bool in_background) {
  if (runtimes_.contains(runtime)) return;
  std::packaged_task<std::vector<std::string>()> task([runtime, in_background] {
    std::vector<std::string> addresses = transport::step_gpu_addresses(runtime);
    for (int ordinal = 0; in_background && ordinal < static_cast<int>(addresses.size()); ++ordinal) {
      try {
        transport::open_gpu({runtime, ordinal});
      } catch (const Error&) {
        continue;  // the measurement on that GPU will say why
      }
    }
    return addresses;
  });
  runtimes_[runtime] = task.get_future().share();
  if (!in_background) return task();
  std::thread([work = std::move(task)]() mutable {
    // The step may have one core, which the measurements need more.
    constexpr int lowest_priority = 19;
    setpriority(PRIO_PROCESS, static_cast<id_t>(syscall(SYS_gettid)), lowest_priority);
    work();
  }).detach();
}

// Where only one side uses GPU memory, a node without a GPU can still be the other.
void StepGpus::require(const protocol::MemoryChoice& memory, bool essential) const {
  std::size_t count = 0;
  try {
    count = addresses(memory).size();
  } catch (const Error&) {
    if (essential) throw;
    return;
  }
  if (memory.ordinal < static_cast<int>(count)) return;
  throw Error("the step has no {}:{}; choose one of its GPUs, which are numbered 0 to {}",
              memory.runtime ? name_of(*memory.runtime) : "gpu", memory.ordinal.value_or(0), count - 1);
}

const std::vector<std::string>& StepGpus::addresses(const protocol::MemoryChoice& memory) const {
  const auto found = runtimes_.find(runtime_of(memory));
  if (found == runtimes_.end()) transport::throw_no_gpu();
  if (found->second.wait_for(start_limit_.remaining()) != std::future_status::ready) {
    throw Error("the GPU's driver did not start in time; see the kernel log, or raise timeout");
  }
  return found->second.get();
}

}  // namespace rdma_probe::agent
