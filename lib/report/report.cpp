#include "report/report.hpp"

#include <algorithm>
#include <cmath>

namespace rdma_probe::report {

std::uint32_t ReportDevice::use_address(UsedAddress address) {
  const auto same = [&](const UsedAddress& used) {
    return used.gid_index == address.gid_index && used.text == address.text;
  };
  const auto index = std::find_if(addresses.begin(), addresses.end(), same) - addresses.begin();
  if (index == std::ssize(addresses)) addresses.push_back(std::move(address));
  return static_cast<std::uint32_t>(index);
}

std::vector<NicRef> nics_of(const Report& report, std::uint32_t node) {
  std::vector<NicRef> nics(report.nodes[node].devices.size());
  for (std::uint32_t nic = 0; nic < nics.size(); ++nic) nics[nic] = {node, nic};
  return nics;
}

std::vector<NicRef> all_nics(const Report& report) {
  std::vector<NicRef> nics;
  for (std::uint32_t node = 0; node < report.nodes.size(); ++node) {
    const std::vector<NicRef> own = nics_of(report, node);
    nics.insert(nics.end(), own.begin(), own.end());
  }
  return nics;
}

const UsedAddress* address_of(const Report& report, const Trial& trial, Side side) {
  const auto& index = facts_of(trial, side).address;
  return index ? &report.device(end_of(trial, side)).addresses[*index] : nullptr;
}

std::optional<double> line_rate_percent(const Report& report, const Trial& trial) {
  const Measurement& measurement = trial.measurement;
  if (measurement.transport == Transport::tcp || measurement.client == measurement.server) return std::nullopt;
  const double rate_gbps = std::min(report.device(measurement.client).line_rate_gbps.value_or(0),
                                    report.device(measurement.server).line_rate_gbps.value_or(0));
  if (!trial.outcome.bandwidth_gbps || rate_gbps <= 0) return std::nullopt;
  const double share = *trial.outcome.bandwidth_gbps / (rate_gbps * (report.run.bidirectional ? 2 : 1));
  return std::round(share * 1e4) / 100;
}

const std::vector<std::string>& switches_above(const Report& report, NicRef nic) {
  const ReportDevice& device = report.device(nic);
  if (device.switch_name && nic.node < report.inventories.size()) {
    for (const InventoryNic& entry : report.inventories[nic.node].nics) {
      if (entry.switch_port && entry.nic.name == device.name && entry.nic.port == device.port)
        return entry.switch_port->switches;
    }
  }
  return report.nodes[nic.node].switches;
}

}  // namespace rdma_probe::report
