#include "report/assemble.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <utility>

#include "base/text.hpp"
#include "node/rates.hpp"
#include "report/nic_summary.hpp"

namespace rdma_probe::report {
namespace {

// For each NIC of the inventories, its index among its node's devices in the report, if it is listed there.
using DeviceIndexes = std::vector<std::vector<std::optional<std::uint32_t>>>;

ReportDevice describe_device(const InventoryNic& entry) {
  const Nic& nic = entry.nic;
  const std::optional<SwitchPort>& place = entry.switch_port;
  return {.name = nic.name,
          .port = nic.port,
          .kind = std::string(name_of(nic.kind)),
          .state = unless_empty(nic.state),
          .numa_node = nic.numa_node,
          .netdev = unless_empty(nic.netdev),
          .pci = nic.pci ? unless_empty(nic.pci->address) : std::nullopt,
          .firmware = unless_empty(nic.firmware),
          .lid = nic.lid,
          .mtu_bytes = nic.mtu_bytes,
          .rate_gbps = nic.rate_gbps,
          .line_rate_gbps = nic.is_rdma() ? node::line_rate_gbps(nic) : std::nullopt,
          .switch_name = place ? std::optional(place->switches.back()) : std::nullopt,
          .switch_port = place ? std::optional(place->port) : std::nullopt};
}

DeviceIndexes number_devices_in_use(const std::vector<Inventory>& nodes, const Assessment& assessment) {
  DeviceIndexes indexes;
  for (const Inventory& node : nodes) indexes.emplace_back(node.nics.size());
  const auto mark = [&](NicRef nic) { indexes.at(nic.node).at(nic.nic) = 0; };
  for (const auto& selected : assessment.selected) mark(selected.first);
  for (const Trial& trial : assessment.trials) {
    for (const Side side : both_sides) mark(end_of(trial, side));
  }
  for (auto& node : indexes) {
    std::uint32_t next = 0;
    for (auto& index : node) {
      if (index) index = next++;
    }
  }
  return indexes;
}

ReportNode describe_node(const Inventory& inventory, const DeviceIndexes::value_type& indexes) {
  ReportNode node{.name = inventory.name,
                  .machine_id = unless_empty(inventory.machine_id),
                  .switches = inventory.switches,
                  .gpus = inventory.gpus,
                  .absence = inventory.absence};
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    if (indexes[i]) node.devices.push_back(describe_device(inventory.nics[i]));
  }
  return node;
}

// The index comes from an agent, so it is checked.
std::optional<std::uint32_t> adopt_address(const Nic& nic, std::optional<std::uint32_t> index, ReportDevice& device) {
  if (!index || *index >= nic.addresses.size()) return std::nullopt;
  const NicAddress& address = nic.addresses[*index];
  return device.use_address({address.text, std::string(name_of(address.type)), address.gid_index});
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", parts);
}

}  // namespace

Report make_report(const RunFacts& run, std::vector<Inventory> nodes, Assessment assessment) {
  Report report{.version = RDMA_PROBE_VERSION, .finished_at = utc_now(), .run = run};
  const DeviceIndexes indexes = number_devices_in_use(nodes, assessment);
  for (std::size_t i = 0; i < nodes.size(); ++i) report.nodes.push_back(describe_node(nodes[i], indexes[i]));
  for (const auto& [nic, status] : assessment.selected) {
    report.nodes[nic.node].devices[indexes[nic.node][nic.nic].value_or(0)].status = name_of(status);
  }
  const auto refer_to_devices = [&](Trial& trial) {
    const auto adopt = [&](NicRef& end, EndFacts& facts) {
      const Nic& nic = nodes[end.node].nics[end.nic].nic;
      end.nic = indexes[end.node][end.nic].value_or(0);
      ReportDevice& device = report.nodes[end.node].devices[end.nic];
      facts.address = adopt_address(nic, facts.address, device);
      if (!device.rail) device.rail = trial.rail;
    };
    adopt(trial.measurement.server, trial.outcome.server);
    adopt(trial.measurement.client, trial.outcome.client);
  };
  for (Trial& trial : assessment.trials) refer_to_devices(trial);
  for (Trial& check : assessment.reach_checks) refer_to_devices(check);
  for (std::string& note : std::exchange(assessment.notes, {})) report.run.notes.push_back(std::move(note));
  assessment.selected = {};
  report.assessment = std::move(assessment);
  report.inventories = std::move(nodes);
  summarize_nics(report);
  return report;
}

}  // namespace rdma_probe::report
