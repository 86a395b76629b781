#include "node/health.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "node/netdevs.hpp"
#include "node/planes.hpp"
#include "node/rates.hpp"

namespace rdma_probe::node {
namespace {

HealthFault port_fault(const char* code, const Nic& nic, const std::string& what) {
  return {code, nic.name, nic.port, fmt::format("{} {}", port_name(nic), what)};
}

// An uplink that is as good as both of its ends allow is the machine's design, whatever is asked of the cards' links.
std::optional<HealthFault> uplink_fault(const Nic& nic, const HealthExpectations& expected) {
  const PcieUplink* uplink = nic.pci ? degraded_uplink(*nic.pci) : nullptr;
  if (uplink == nullptr) return std::nullopt;
  const bool unmet = expected.full_pcie || uplink->link.speed_gtps < expected.pcie_gtps.value_or(0) ||
                     uplink->link.width < expected.pcie_width.value_or(0);
  if (!unmet) return std::nullopt;
  return port_fault("pcie", nic, "is held back: " + describe_degraded_uplink(*uplink));
}

// A virtual function in a guest shows no PCIe link, which is no evidence against it.
std::optional<HealthFault> pcie_fault(const Nic& nic, const HealthExpectations& expected) {
  if (!nic.pci || !nic.pci->link) return std::nullopt;
  const PcieLink& link = *nic.pci->link;
  PcieLink wanted{expected.pcie_gtps.value_or(link.speed_gtps), expected.pcie_width.value_or(link.width)};
  if (expected.full_pcie && pcie_degraded(*nic.pci)) wanted = *nic.pci->max_link;
  if (link.speed_gtps >= wanted.speed_gtps && link.width >= wanted.width) return std::nullopt;
  return port_fault("pcie", nic,
                    fmt::format("has PCIe {}, not {}", describe_pcie_link(link), describe_pcie_link(wanted)));
}

std::optional<HealthFault> shortcoming(const Nic& nic, const HealthExpectations& expected, bool named) {
  if (!nic.active()) {
    const bool unmanaged = nic.state == "init" && nic.kind == NicKind::infiniband;
    return port_fault("port-state", nic, unmanaged ? "is in state init (no subnet manager?)" : "is " + nic.state);
  }
  // Whoever expects a port, or a rate of it, expects all of its cables.
  const auto lost = nic.bond ? describe_lost_members(*nic.bond) : std::nullopt;
  if (lost && (expected.ports || expected.rate_gbps || named)) return port_fault("bond", nic, "is degraded: " + *lost);
  if (expected.rate_gbps && !(nic.rate_gbps >= expected.rate_gbps)) {
    const std::string rate = nic.rate_gbps ? fmt::format("runs at {:g} Gb/s", *nic.rate_gbps) : "has no link rate";
    return port_fault("rate", nic, fmt::format("{}, not {:g} Gb/s", rate, *expected.rate_gbps));
  }
  const auto fault = pcie_fault(nic, expected);
  return fault ? fault : uplink_fault(nic, expected);
}

// Virtual functions of one port have one cable between them, so they count once unless they were asked for by name.
std::string cable_of(const Nic& nic, bool named) {
  if (named || !nic.pci || nic.software) return port_name(nic);
  return fmt::format("{}:{}", nic.pci->physical_address(), nic.port);
}

// A link may go down twice, as when its switch restarts. A damaged packet every half minute costs a job nothing.
double hourly_allowance(std::string_view counter) {
  if (counter == "pcie_fatal_errors") return 0;
  const bool counts_outages = counter == "link_downed" || counter == "link_error_recovery" ||
                              counter == "local_link_integrity_errors" || counter == "excessive_buffer_overrun_errors";
  return counts_outages ? 2 : 120;
}

}  // namespace

std::vector<HealthFault> unmet_expectations(const PortSelection& selection, const HealthExpectations& expected) {
  std::vector<HealthFault> faults;
  for (const std::string& name : selection.missing) faults.push_back({"missing", name, {}, name + " is missing"});
  std::set<std::string> good_cables;
  // A drain reason has room for a few ports, so those that may never have been cabled come last.
  std::vector<HealthFault> maybe_spare;
  for (const Nic& nic : selection.ports) {
    auto fault = shortcoming(nic, expected, selection.named);
    if (!fault) good_cables.insert(cable_of(nic, selection.named));
    if (!fault || !(nic.active() || selection.named || expected.ports)) continue;
    const bool should_work = nic.state != "down" || has_active_counterpart(nic, selection.ports);
    (should_work ? faults : maybe_spare).push_back(std::move(*fault));
  }
  faults.insert(faults.end(), maybe_spare.begin(), maybe_spare.end());
  const std::size_t good = good_cables.size();
  if (expected.ports && good >= *expected.ports) return {};
  if (expected.ports) {
    faults.insert(faults.begin(),
                  {"port-count", {}, {}, fmt::format("{} of {} expected ports are good", good, *expected.ports)});
  } else if (expected.rate_gbps && good == 0 && faults.empty()) {
    faults.push_back({"port-count", {}, {}, fmt::format("no port is active at {:g} Gb/s", *expected.rate_gbps)});
  }
  return faults;
}

std::vector<HealthFault> narrow_gpu_links(const std::vector<Gpu>& gpus) {
  std::vector<HealthFault> faults;
  for (const Gpu& gpu : gpus) {
    const auto reason = gpu.partition.value_or(0) == 0 ? narrow_gpu_link(gpu.pci) : std::nullopt;
    // Where no GPU of the model does better, the board may be wired so.
    const auto does_better = [&](const Gpu& other) {
      return other.pci.device_id == gpu.pci.device_id && !narrow_gpu_link(other.pci);
    };
    if (reason && std::any_of(gpus.begin(), gpus.end(), does_better)) faults.push_back({"pcie", {}, {}, *reason});
  }
  return faults;
}

CounterValues own_error_counters(const CounterSnapshot& snapshot) {
  CounterValues errors = counters_of_class(snapshot.values, CounterClass::error);
  for (const char* name : {"port_rcv_remote_physical_errors", "rx_icrc_encapsulated", "rx_length_errors",
                           "ip4InTruncatedPkts", "ip6InTruncatedPkts"})
    errors.erase(name);
  return errors;
}

std::optional<HealthFault> excess_errors(const Nic& nic, const ErrorRise& rise, double& backlog) {
  const double allowance = hourly_allowance(rise.counter);
  backlog = std::max(0.0, backlog + static_cast<double>(rise.count) - allowance * to_seconds(rise.within) / 3600);
  if (backlog <= allowance) return std::nullopt;
  backlog = 0;
  return port_fault(
      "errors", nic,
      fmt::format("{} rose by {}, and is over its limit of {} an hour", rise.counter, rise.count, allowance));
}

std::optional<HealthFault> errors_over(const Nic& nic, const ErrorRise& rise, std::uint64_t tolerated) {
  if (rise.count <= tolerated) return std::nullopt;
  return port_fault("errors", nic, fmt::format("{} rose by {}", rise.counter, rise.count));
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
