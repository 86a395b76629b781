#include "report/document/document.hpp"
#include "report/document/members.hpp"
#include "report/sections.hpp"
#include "report/standing.hpp"

namespace rdma_probe::report {
namespace {

NicName name_of_nic(const RunRecord& run, NicRef nic, const NicAddress* address) {
  if (address == nullptr) return {run.nodes[nic.node].name, run.nic(nic).name, run.nic(nic).port};
  return {run.nodes[nic.node].name, run.nic(nic).name, run.nic(nic).port, address->gid_index, address->text};
}

void write_device(JsonWriter& json, const RunRecord& run, NicRef ref) {
  const InventoryNic& entry = run.nodes[ref.node].nics[ref.nic];
  const Nic& nic = entry.nic;
  const std::vector<std::uint32_t>& used = entry.summary.used_addresses;
  const NicAddress* address = used.empty() ? nullptr : &nic.addresses[used.front()];
  DeviceNames names{name_of_nic(run, ref, address)};
  if (nic.kind != NicKind::other) names.kind = nic.kind;
  if (nic.pci) names.pci = nic.pci->address;
  if (nic.card) std::tie(names.model, names.guid) = std::tie(nic.card->model, nic.card->guid);
  if (const auto& place = entry.switch_port) {
    names.switch_name = place->switches.back();
    names.switch_port = place->port;
    names.switch_port_name = place->name;
  }
  // A GID is never a plain IP address, so there the type is unknown.
  if (address != nullptr && !(address->gid_index && address->type == AddressType::ip))
    names.address_type = address->type;
  json.value(device_members(entry, names));
}

void write_node(JsonWriter& json, const RunRecord& run, const Inventory& node) {
  json.value(Members{[&](auto&& member) {
    node_members(node).visit_fields(member);
    member("devices", each_of(run.nics_of(&node - run.nodes.data()),
                              [&](JsonWriter&, NicRef nic) { write_device(json, run, nic); }));
  }});
}

void write_result(JsonWriter& json, const RunRecord& run, const Trial& trial) {
  const Measurement& made = trial.measurement;
  const Boxed<Failure>& failure = trial.outcome.failure;
  ResultKind kind{made.test, made.transport, purpose_name(made), failure ? ResultStatus::failed : ResultStatus::ok};
  ResultNames names{name_of_nic(run, made.server, run.address_of(trial, Side::server)),
                    name_of_nic(run, made.client, run.address_of(trial, Side::client)),
                    made.client_listens && made.transport == Transport::tcp, line_rate_percent(run, trial)};
  if (failure)
    std::tie(names.error, names.error_kind, names.error_side) = std::tie(failure->reason, failure->kind, failure->side);
  json.value(result_members(trial, kind, names));
}

}  // namespace

std::string render_json(const RunRecord& report) {
  // Generous, because growing would copy it, and pages that are never written cost nothing.
  constexpr std::size_t bytes_per_result = 1536;
  std::string text;
  text.reserve((report.trials.size() + 2 * report.checks.size()) * bytes_per_result);
  const auto in_run = [&](auto write) {
    return [&, write](JsonWriter& json, const auto& item) { write(json, report, item); };
  };
  RunNames names{std::string(report_schema), report.mode, report.verdict};
  const std::string exclude = exclude_list(report);
  std::map<std::string, std::string> meanings;
  for (const MovedCounter& counter : moved_counters(report)) meanings[counter.name] = counter.meaning;
  JsonWriter(text, json_of_measurements).value(Members{[&](auto&& member) {
    run_members(report, names).visit_fields(member);
    member("exclude", IfSet{exclude});
    member("counter_meanings", meanings);
    member("settings", report.settings);
    member("nodes", each_of(report.nodes, in_run(write_node)));
    member("results", each_of(report.trials, in_run(write_result)));
    if (!report.complete) return;
    member("reach_checks", each_of(report.checks, in_run(write_result)));
    member("inventories", report.nodes);
  }});
  text += '\n';
  return text;
}

}  // namespace rdma_probe::report
