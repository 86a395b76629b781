#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "node/nccl_settings.hpp"
#include "node/selection.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string adaptation_note(const Adaptation& adaptation, bool tcp) {
  const std::string_view test = name_of(adaptation.test);
  const std::string_view verb = name_of(verb_of(adaptation.test));
  switch (adaptation.kind) {
    case Adaptation::Kind::test_left_out:
      return fmt::format("Of all tests, those of RDMA {} were left out where a device lacks it.", verb);
    case Adaptation::Kind::test_replaced:
      if (tcp) return fmt::format("Over TCP, {} is measured as {}.", test, name_of(adaptation.replacement));
      return fmt::format("{} was measured in place of {} where a device has no RDMA {}.",
                         name_of(adaptation.replacement), test, verb);
    case Adaptation::Kind::size_fixed:
      return "Atomics always move 8 B.";
    default:
      return fmt::format("{} left out the sizes above the device's limit of {}.", test,
                         format_size(adaptation.limit_bytes));
  }
}

// An agent lists the settings that no option of its own overrides. The choice of NICs and GIDs is made here.
void add_nccl_notes(const fabric::Fabric& fabric, std::vector<std::string>& notes) {
  std::map<std::string, std::vector<std::string>> nodes_by_settings;
  for (const Inventory& node : fabric.nodes) {
    std::map<std::string, std::vector<std::string>> by_source;
    for (const NcclSetting& setting : node.nccl_settings) {
      if (setting.name.ends_with("_IFNAME") != fabric.tcp) continue;
      if ((setting.name == "NCCL_IB_HCA" || fabric.tcp) && fabric.named_by_user()) continue;
      const bool chooses_gids =
          setting.name == "NCCL_IB_GID_INDEX" || std::ranges::count(node::nccl_address_variables, setting.name) > 0;
      if (chooses_gids && (fabric.settings.gid_index || !fabric.settings.netdevs.empty())) continue;
      by_source[setting.source].push_back(setting.name + "=" + setting.value);
    }
    std::vector<std::string> parts;
    parts.reserve(by_source.size());
    for (const auto& [source, settings] : by_source) parts.push_back(join(settings, " ") + " from " + source);
    if (!parts.empty()) nodes_by_settings[join(parts, ", and ")].push_back(node.name);
  }
  for (const auto& [settings, nodes] : nodes_by_settings) {
    notes.push_back(fmt::format("On {} the probe followed {}.", fold_hostlist(nodes), printable(settings)));
  }
}

void add_departure_notes(const fabric::Fabric& fabric, std::vector<std::string>& notes) {
  std::map<std::string_view, std::vector<std::string>> nodes_by_sentence;
  for (const Inventory& node : fabric.nodes) {
    if (node.departure) nodes_by_sentence[*node.departure].push_back(node.name);
  }
  for (const auto& [sentence, nodes] : nodes_by_sentence)
    notes.push_back(fmt::format("On {}, {}.", fold_hostlist(nodes), printable(sentence)));
}

void add_management_notes(const fabric::Fabric& fabric, std::vector<std::string>& notes) {
  std::map<std::string, std::set<std::string>> names_by_reason;
  for (std::uint32_t node = 0; node < fabric.nodes.size() && !fabric.tcp && !fabric.named_by_user(); ++node) {
    for (std::uint32_t index = 0; index < fabric.nodes[node].nics.size(); ++index) {
      const Nic& nic = fabric.nodes[node].nics[index].nic;
      if (!nic.management_only || fabric.id_of({node, index}) != no_port) continue;
      names_by_reason[*nic.management_only].insert(nic.name);
    }
  }
  for (const auto& [reason, names] : names_by_reason) {
    notes.push_back(fmt::format("A port is not tested where {}: {}.", reason, join({names.begin(), names.end()}, ",")));
  }
}

// A plane that is down on every node looks the same.
void add_unused_port_note(const fabric::Fabric& fabric, std::vector<std::string>& notes) {
  std::set<int> numbers;
  for (std::uint32_t node = 0; node < fabric.nodes.size() && !fabric.tcp; ++node) {
    for (std::uint32_t index = 0; index < fabric.nodes[node].nics.size(); ++index) {
      const Nic& nic = fabric.nodes[node].nics[index].nic;
      if (nic.unused == true && fabric.id_of({node, index}) == no_port) numbers.insert(nic.port);
    }
  }
  if (numbers.empty()) return;
  notes.push_back(
      fmt::format("Ports {} of the multi-plane cards are disabled and have no address, so they were left out.",
                  fmt::join(numbers, ",")));
}

// A path that could not be tried is no doubt about the fabric, but a healthy verdict must not seem to cover it.
void add_gpu_path_notes(const fabric::Fabric& fabric, std::vector<std::string>& notes) {
  std::map<PortId, std::map<Test, bool>> passed;
  std::set<PortId> untried;
  bool data_direct = false;
  PortId first_untried = no_port;
  std::string reason;
  for (const Trial& trial : fabric.run.trials) {
    if (trial.measurement.purpose != Purpose::gpu_path) continue;
    const PortId port = fabric.id_of(trial.measurement.client);
    const auto& failure = trial.outcome.failure;
    passed[port][trial.measurement.test] |= !failure;
    data_direct |= !failure && trial.outcome.client.gpu && trial.outcome.client.gpu->method == GpuMethod::data_direct;
    if (!failure || (failure->kind != FailureKind::setup && failure->kind != FailureKind::unsupported)) continue;
    if (untried.empty()) std::tie(first_untried, reason) = std::tie(port, failure->reason);
    untried.insert(port);
  }
  const auto proved = std::count_if(passed.begin(), passed.end(), [](const auto& port) {
    return std::all_of(port.second.begin(), port.second.end(), [](const auto& test) { return test.second; });
  });
  if (proved > 0) {
    notes.push_back(fmt::format("Data passed unchanged between {} and the nearest GPU of each{}.",
                                counted(proved, "NIC"), data_direct ? ", through Data Direct" : ""));
  }
  if (untried.empty()) return;
  notes.push_back(fmt::format("The GPU path of {} on {} was not tested; for {}, {}.", counted(untried.size(), "NIC"),
                              nodes_of(fabric, {untried.begin(), untried.end()}), fabric.label(first_untried), reason));
}

void add_sweep_notes(const fabric::Fabric& fabric, const Extent& extent, std::vector<std::string>& notes) {
  if (extent.swept_links > 0) {
    notes.push_back(fmt::format("The sweep of paths tried {} between {} of distant NICs.",
                                counted(extent.swept_flows, "flow"), counted(extent.swept_links, "pair")));
  }
  if (extent.tried_leaf_pairs < extent.leaf_pairs) {
    notes.push_back(
        fmt::format("Of {} of leaves, {} were tried.", counted(extent.leaf_pairs, "pair"), extent.tried_leaf_pairs));
  }
  if (extent.unswept.empty()) return;
  notes.push_back(
      fmt::format("The paths between switches were not swept from {}{}.", nodes_of(fabric, extent.unswept),
                  extent.can_choose_paths ? "" : ": only TCP, and RoCE v2 without rdma-cm, can choose a flow's path"));
}

}  // namespace

std::vector<std::string> run_notes(const fabric::Fabric& fabric, const Extent& extent) {
  std::vector<std::string> notes;
  if (fabric.tcp && !fabric.settings.transport && !fabric.ports.empty()) {
    notes.emplace_back("TCP was used because no node has an RDMA device.");
  }
  add_nccl_notes(fabric, notes);
  add_departure_notes(fabric, notes);
  add_management_notes(fabric, notes);
  add_unused_port_note(fabric, notes);
  add_gpu_path_notes(fabric, notes);
  add_sweep_notes(fabric, extent, notes);
  if (fabric.coverage.several_peers && extent.nic_limit < fabric.run.policy.slow_nic_share - 0.01) {
    notes.push_back(
        fmt::format("Results of good NICs varied so much that a NIC had to reach only {:.0f}% of the usual rate.",
                    100 * extent.nic_limit));
  }
  std::set<std::string> left_alone;
  for (const fabric::Port& port : fabric.ports) {
    if (port.left_alone) left_alone.insert(node::device_label(port.nic().name, port.nic().port));
  }
  if (!left_alone.empty()) {
    notes.push_back(
        fmt::format("Only the fastest NICs nearest the GPUs were tested; name {} with dev to test them too.",
                    join({left_alone.begin(), left_alone.end()}, ",")));
  }
  for (const Adaptation& each : extent.adaptations) notes.push_back(adaptation_note(each, fabric.tcp));
  if (fabric.single_node() && fabric.run.rounds > 0) {
    notes.emplace_back("With one node each NIC was tested against itself, so no cable was exercised.");
  }
  if (extent.recabled) {
    notes.emplace_back(
        "Some nodes' NICs are cabled in another order than those of similar nodes, and were paired as cabled.");
  }
  return notes;
}

}  // namespace rdma_probe::report
