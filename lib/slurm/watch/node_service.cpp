#include "watch/node_service.hpp"

#include <fstream>
#include <mutex>

#include "agent/agent.hpp"
#include "base/codec.hpp"
#include "base/text.hpp"
#include "node/selection.hpp"
#include "watch/messages.hpp"
#include "watch/nccl_port.hpp"
#include "watch/sampler.hpp"

namespace rdma_probe::watch {
namespace {

class NodeService {
 public:
  explicit NodeService(std::string devices) : devices_(std::move(devices)) {}

  Answer obey(const Order& order) {
    if (order.kind == OrderKind::ask_nccl) {
      const auto port = find_status_port(job_);
      return {.nccl = port ? look_for_standstill(*port) : NcclStatus{}};
    }
    const std::lock_guard lock(mutex_);
    if (!sampler_) sampler_.emplace(devices_);
    if (order.kind == OrderKind::prepare) {
      return {.shortest_interval_s = to_seconds(sampler_->shortest_interval()),
              .has_status_port = find_status_port(job_).has_value()};
    }
    Answer answer;
    if (order.kind == OrderKind::start) sampler_->start();
    if (order.kind == OrderKind::finish) answer.nics = sampler_->finish();
    for (const Nic& nic : sampler_->nics()) {
      const std::string label = node::device_label(nic.name, nic.port);
      if (std::ranges::count(order.devices, label) == 0) continue;
      if (const auto peak = meters_.try_emplace(label, nic).first->second.take()) answer.peaks[label] = *peak;
    }
    return answer;
  }

 private:
  std::string devices_;
  std::string job_ = environment_value("SLURM_JOB_ID").value_or("");
  std::mutex mutex_;
  std::optional<Sampler> sampler_;
  std::map<std::string, PeakMeter> meters_;
};

}  // namespace

void serve_watch(const std::string& devices) {
  // If the job is at its memory limit, the kernel is to take this process rather than one of the job's.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  NodeService service(devices);
  agent::AgentStart start;
  start.spell_options = [](std::string_view text) { return std::string(text); };
  start.obey_watch = [&](std::string_view order) {
    try {
      return encode(service.obey(decode<Order>(order)));
    } catch (const std::exception& error) {
      return encode(Answer{.error = error.what()});
    }
  };
  agent::run_agent(start);
}

}  // namespace rdma_probe::watch
