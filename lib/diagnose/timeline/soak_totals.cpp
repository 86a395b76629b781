#include "timeline/soak_totals.hpp"

namespace rdma_probe::timeline {

void NicTotals::add_counters(const node::CounterValues& moved) {
  for (const auto& [name, count] : moved) {
    if (node::tells_of_trouble(node::counter_meaning(name).kind)) counters[name] += count;
  }
}

SoakedNic NicTotals::summary(const PortName& name) const {
  return {name.node,
          name.device,
          name.port,
          send_gbps.value(),
          receive_gbps.value(),
          share.value(),
          idle_latency_us.value(),
          loaded_latency_us.value(),
          counters};
}

}  // namespace rdma_probe::timeline
