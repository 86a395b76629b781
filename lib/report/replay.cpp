#include "report/replay.hpp"

#include <set>

#include "report/assessment.hpp"
#include "report/nic_summary.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::string_view lacking_note =
    "This report lacks the nodes' inventories and the reach checks that passed, as those of release 1.0.0 do. It was "
    "judged without card models, PCIe links, ARP settings, NICs that were missing or left alone, and other traffic "
    "outside the retests. It has fewer retests than a run now makes, so each one counted for more.";

std::optional<std::uint32_t> find_nic(const Inventory& node, const ReportDevice& device) {
  const auto found = std::find_if(node.nics.begin(), node.nics.end(), [&](const InventoryNic& entry) {
    // An interface can have the name of an RDMA device.
    return entry.nic.name == device.name && entry.nic.port == device.port &&
           device.kind.value_or(std::string(name_of(entry.nic.kind))) == name_of(entry.nic.kind);
  });
  return found == node.nics.end() ? std::nullopt : std::optional<std::uint32_t>(found - node.nics.begin());
}

InventoryNic inventory_nic(const ReportDevice& device, std::optional<Transport> used_with) {
  const NicKind likely = used_with == Transport::tcp   ? NicKind::ethernet
                         : used_with == Transport::srd ? NicKind::efa
                                                       : NicKind::roce;
  InventoryNic entry{.nic = {.name = device.name,
                             .port = device.port,
                             .kind = enum_named<NicKind>(device.kind.value_or("")).value_or(likely),
                             .state = device.state.value_or("unknown"),
                             .rate_gbps = device.rate_gbps,
                             .mtu_bytes = device.mtu_bytes,
                             .firmware = device.firmware.value_or(""),
                             .netdev = device.netdev.value_or("")},
                     .stored_rail = device.rail,
                     .stored_line_gbps = device.line_rate_gbps};
  if (device.pci) entry.nic.pci = PciFunction{.address = *device.pci};
  // Only that it had an address matters: its rail is known.
  if (used_with || device.rail) entry.nic.addresses.push_back({.text = "192.0.2.1"});
  return entry;
}

std::vector<Inventory> inventories_from_devices(const Report& report) {
  PerNic<std::optional<Transport>> used_with(report);
  for (const Trial& trial : report.trials()) {
    for (const Side side : both_sides) used_with[end_of(trial, side)] = trial.measurement.transport;
  }
  std::vector<Inventory> nodes;
  for (std::uint32_t index = 0; index < report.nodes.size(); ++index) {
    const ReportNode& node = report.nodes[index];
    Inventory& added =
        nodes.emplace_back(Inventory{.name = node.name, .switches = node.switches, .absence = node.absence});
    for (const NicRef nic : nics_of(report, index))
      added.nics.push_back(inventory_nic(report.device(nic), used_with[nic]));
  }
  return nodes;
}

// A link that was measured had passed its check. One that failed had done so twice, but for a matrix's crossed cells.
std::vector<Trial> reach_checks_from_results(const Report& report) {
  std::vector<Trial> checks;
  std::set<std::pair<NicRef, NicRef>> seen;
  for (const Trial& trial : report.trials()) {
    const Measurement& made = trial.measurement;
    if (made.retest || !seen.insert(std::minmax(made.server, made.client)).second) continue;
    checks.push_back({made, made.purpose == Purpose::reach ? trial.outcome : Outcome{}});
    checks.back().measurement.purpose = Purpose::reach;
    if (!checks.back().outcome.failure || (!trial.rail && report.assessment.mode == Mode::matrix)) continue;
    checks.push_back(checks.back());
    checks.back().measurement.retest = true;
  }
  return checks;
}

}  // namespace

bool has_all_evidence(const Report& report) {
  const auto same_node = [](const Inventory& inventory, const ReportNode& node) { return inventory.name == node.name; };
  return report.assessment.settings && std::equal(report.inventories.begin(), report.inventories.end(),
                                                  report.nodes.begin(), report.nodes.end(), same_node);
}

Evidence evidence_of(const Report& report, const PlanSettings& settings) {
  const Assessment& saved = report.assessment;
  const bool whole = has_all_evidence(report);
  Evidence evidence{whole ? report.inventories : inventories_from_devices(report),
                    saved.settings.value_or(settings),
                    saved.policy,
                    whole ? saved.reach_checks : reach_checks_from_results(report),
                    saved.rounds,
                    report.run.interrupted,
                    {.events = saved.timeline.events, .soak = saved.timeline.soak}};
  if (!whole) {
    // The devices are those that the settings had chosen.
    evidence.settings.mode = saved.mode;
    evidence.settings.devices.clear();
    evidence.settings.netdevs.clear();
    evidence.settings.gid_index.reset();
    // Release 1.0.0 took retests for independent draws, and stopped after two, or after one in a large job.
    evidence.policy.dip_chance = std::clamp(0.25 / static_cast<double>(saved.trials.size() + 1), 0.001, 0.02);
  }
  std::copy_if(saved.trials.begin(), saved.trials.end(), std::back_inserter(evidence.trials),
               [](const Trial& trial) { return trial.measurement.purpose != Purpose::reach; });
  const auto is_sweep = [](const Trial& trial) { return trial.measurement.purpose == Purpose::path; };
  if (std::any_of(evidence.trials.begin(), evidence.trials.end(), is_sweep)) {
    std::stable_sort(evidence.trials.begin(), evidence.trials.end(),
                     [](auto& a, auto& b) { return a.round < b.round; });
  }
  std::erase_if(evidence.trials, [&](Trial& trial) {
    for (NicRef* end : {&trial.measurement.server, &trial.measurement.client}) {
      const std::optional<std::uint32_t> nic = find_nic(evidence.nodes[end->node], report.device(*end));
      if (!nic) return true;
      end->nic = *nic;
    }
    return false;
  });
  return evidence;
}

void take_verdict(Report& report, const plan::Probe& probe) {
  Assessment fresh = assess(probe);
  Assessment& saved = report.assessment;
  saved.verdict = fresh.verdict;
  saved.findings = std::move(fresh.findings);
  saved.warnings = std::move(fresh.warnings);
  saved.settings = fresh.settings;
  saved.policy = fresh.policy;
  for (const NicRef nic : all_nics(report)) {
    ReportDevice& device = report.nodes[nic.node].devices[nic.nic];
    const std::optional<std::uint32_t> index = find_nic(probe.evidence.nodes[nic.node], device);
    const fabric::PortId port = index ? probe.fabric.id_of({nic.node, *index}) : fabric::no_port;
    device.status = name_of(port == fabric::no_port ? NicStatus::unknown : probe.diagnosis.statuses[port]);
  }
  summarize_nics(report);
  std::vector<std::string>& notes = report.run.notes;
  if (!has_all_evidence(report) && std::count(notes.begin(), notes.end(), lacking_note) == 0)
    notes.emplace_back(lacking_note);
}

}  // namespace rdma_probe::report
