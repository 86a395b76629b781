#include "node/health.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "node/rates.hpp"

namespace rdma_probe::node {
namespace {

HealthFault port_fault(const char* code, const Nic& nic, const std::string& what) {
  return {code, nic.name, nic.port, fmt::format("{} {}", port_name(nic), what)};
}

// A virtual function shows no PCIe link, which is no evidence against it.
std::optional<HealthFault> pcie_fault(const Nic& nic, const HealthExpectations& expected) {
  if (!nic.pci || !nic.pci->link) return std::nullopt;
  const PcieLink& link = *nic.pci->link;
  PcieLink wanted{expected.pcie_gtps.value_or(link.speed_gtps), expected.pcie_width.value_or(link.width)};
  if (expected.full_pcie && pcie_degraded(*nic.pci)) wanted = *nic.pci->max_link;
  if (link.speed_gtps >= wanted.speed_gtps && link.width >= wanted.width) return std::nullopt;
  return port_fault("pcie", nic,
                    fmt::format("has PCIe {}, not {}", describe_pcie_link(link), describe_pcie_link(wanted)));
}

std::optional<HealthFault> shortcoming(const Nic& nic, const HealthExpectations& expected) {
  if (!nic.active()) {
    const bool unmanaged = nic.state == "init" && nic.kind == NicKind::infiniband;
    return port_fault("port-state", nic, unmanaged ? "is in state init (no subnet manager?)" : "is " + nic.state);
  }
  if (expected.rate_gbps && !(nic.rate_gbps >= expected.rate_gbps)) {
    const std::string rate = nic.rate_gbps ? fmt::format("runs at {:g} Gb/s", *nic.rate_gbps) : "has no link rate";
    return port_fault("rate", nic, fmt::format("{}, not {:g} Gb/s", rate, *expected.rate_gbps));
  }
  return pcie_fault(nic, expected);
}

}  // namespace

std::vector<HealthFault> unmet_expectations(const PortSelection& selection, const HealthExpectations& expected) {
  std::vector<HealthFault> faults;
  for (const std::string& name : selection.missing) faults.push_back({"missing", name, {}, name + " is missing"});
  unsigned good = 0;
  for (const Nic& nic : selection.ports) {
    auto fault = shortcoming(nic, expected);
    good += fault ? 0 : 1;
    if (fault && (nic.active() || selection.named || expected.ports)) faults.push_back(std::move(*fault));
  }
  if (expected.ports && good >= *expected.ports) return {};
  if (expected.ports) {
    faults.insert(faults.begin(),
                  {"port-count", {}, {}, fmt::format("{} of {} expected ports are good", good, *expected.ports)});
  } else if (expected.rate_gbps && good == 0 && faults.empty()) {
    faults.push_back({"port-count", {}, {}, fmt::format("no port is active at {:g} Gb/s", *expected.rate_gbps)});
  }
  return faults;
}

CounterValues error_counters(const CounterSnapshot& snapshot) {
  CounterValues errors = snapshot.values;
  std::erase_if(errors, [](const auto& entry) { return counter_meaning(entry.first).kind != CounterClass::error; });
  return errors;
}

std::vector<HealthFault> risen_errors(const Nic& nic, const CounterValues& now, const ErrorCounts& before,
                                      std::uint64_t tolerated) {
  std::vector<HealthFault> faults;
  const auto earlier = before.find(port_name(nic));
  if (earlier == before.end()) return faults;
  for (const auto& [name, value] : now) {
    const auto old = earlier->second.find(name);
    if (old == earlier->second.end() || value <= old->second || value - old->second <= tolerated) continue;
    faults.push_back(port_fault("errors", nic, fmt::format("{} rose by {}", name, value - old->second)));
  }
  return faults;
}

std::string drain_reason(const std::vector<HealthFault>& faults) {
  constexpr std::size_t room = 200;
  std::string line;
  for (std::size_t i = 0; i < faults.size(); ++i) {
    if (i > 0 && line.size() + faults[i].reason.size() > room)
      return fmt::format("{}; and {} more", line, faults.size() - i);
    line += (i > 0 ? "; " : "") + printable(faults[i].reason);
  }
  return line;
}

}  // namespace rdma_probe::node
