#include <set>

#include "base/json.hpp"
#include "node/counters.hpp"
#include "report/document/members.hpp"
#include "report/document/upgrade.hpp"
#include "report/standing.hpp"

namespace rdma_probe::report {
namespace {

template <class View>
void read_into(const Json& json, View&& view) {
  read_json_value(json, view);
}

// Absent where a later release has put something unknown in it, since the rest of the report is still of use.
template <class T>
std::optional<T> read_if_known(const Json& json, T value = {}) try {
  read_json_value(json, value);
  return value;
} catch (const JsonShapeError&) {
  return std::nullopt;
}

Inventory read_inventory(const Json& json) {
  Inventory node = read_if_known<Inventory>(json).value_or(Inventory{});
  for (InventoryNic& entry : node.nics) {
    if (entry.switch_port && entry.switch_port->switches.empty()) entry.switch_port.reset();
  }
  return node;
}

class ReportReader {
 public:
  // The file's NICs are looked for among the inventories, and added where they are not.
  ReportReader(const ReportText& file, Keep keep, const TakeResult& take_result, std::vector<Inventory> inventories)
      : file_(file), origin_(file.path().native()), keep_(keep), take_result_(take_result) {
    run_.nodes = std::move(inventories);
    inventory_count_ = run_.nodes.size();
    for (const Inventory& node : run_.nodes) node_indexes_.try_emplace(node.name, node_indexes_.size());
  }

  RunRecord read() {
    parse_json_in_pieces(
        file_.text(), origin_,
        {[this](auto name) { return wants(name); },
         [this](auto name, auto& json) { guard(name, {}, [&] { take_member(name, json); }); },
         [this](auto name, auto index, auto& json) { guard(name, index, [&] { take_item(name, json); }); },
         [this] { file_.release_pages(); }});
    refuse_damage();
    run_.verdict = known_or(names_.verdict.value_or(Verdict::untested), Verdict::untested, "verdict");
    run_.mode = known_or(names_.mode, Mode::scan, "mode");
    add_notes();
    describe_named_nodes();
    run_.complete = keep_ == Keep::whole && has_settings_ && seen_.contains("inventories") &&
                    run_.nodes.size() == inventory_count_ && listed_nodes_.size() == inventory_count_;
    if (take_result_) {
      for (const Trial& trial : std::exchange(run_.trials, {})) take_result_(run_, trial);
    }
    blame_nics(run_);
    upgrade(run_, keep_, has_settings_, origin_);
    return std::move(run_);
  }

 private:
  bool wants(std::string_view name) {
    const bool skips_results = name == "results" && keep_ == Keep::summary && has_nic_figures(run_);
    if (skips_results || name == "inventories") seen_.emplace(name);
    if (skips_results) return false;
    if (name != "inventories") return name != "reach_checks" || keep_ != Keep::summary;
    if (keep_ == Keep::results) note_named_nodes();
    // The devices name their leaf, and only the inventories have the switches above it.
    return keep_ != Keep::whole && (has_switch_ports_ || !named_nodes_.empty());
  }

  void note_named_nodes() {
    for (const std::vector<Finding>* list : {&run_.findings, &run_.warnings}) {
      for (const Finding& finding : *list) {
        if (finding.node) named_nodes_.insert(*finding.node);
        if (finding.peer) named_nodes_.insert(finding.peer->node);
      }
    }
  }

  // Damage waits until the schema is known: the wrong kind of file deserves a different message.
  template <class Take>
  void guard(std::string_view name, std::optional<std::size_t> index, Take take) try {
    take();
  } catch (const JsonShapeError& error) {
    if (!damage_)
      damage_ = {fmt::format("/{}{}{}", name, index ? fmt::format("/{}", *index) : "", error.path), error.expected};
  }

  void take_member(std::string_view name, const Json& json) {
    if (json.IsNull() || ((name == "nodes" || name == "results") && !json.IsArray())) return;
    seen_.emplace(name);
    run_members(run_, names_).visit_fields([&](std::string_view each, auto&& field) {
      if (each == name) read_json_value(json, field);
    });
    if (const auto settings = name == "settings" ? read_if_known(json, run_.settings) : std::nullopt) {
      run_.settings = *settings;
      has_settings_ = true;
    }
    if (name != "results") return;
    run_.mode = enum_in_any_case<Mode>(names_.mode.name()).value_or(Mode::scan);
    hands_over_at_once_ =
        take_result_ && seen_.contains("mode") && seen_.contains("bidirectional") && seen_.contains("nodes");
    // Growing would for a moment hold the trials twice, while room that is never written costs nothing.
    constexpr std::size_t usual_bytes_per_result = 800;
    if (!hands_over_at_once_) run_.trials.reserve(file_.text().size() / usual_bytes_per_result);
  }

  void take_item(std::string_view name, const Json& json) {
    if (name == "results" || name == "reach_checks") return take_trial(json, name == "results");
    if (name == "nodes") return take_node(json);
    if (name == "inventories") return take_inventory(json);
    if (name == "findings" || name == "warnings")
      read_json_value(json, (name == "findings" ? run_.findings : run_.warnings).emplace_back());
    if (name == "notes") read_json_value(json, run_.notes.emplace_back());
    if (name == "events") read_json_value(json, run_.timeline.events.emplace_back());
    if (name == "collectives") take_collective(json);
    if (name == "series") read_json_value(json, run_.timeline.series.emplace_back());
  }

  void take_collective(const Json& json) {
    auto collective = read_if_known<Collective>(json);
    collective ? run_.collectives.push_back(std::move(*collective)) : void(++passed_over_);
  }

  void refuse_damage() const {
    if (names_.schema.empty())
      throw UsageError("{} is not a report: it has no \"schema\"; save one with --rdma-output=FILE.json", origin_);
    if (names_.schema != report_schema) {
      throw UsageError("{} has the schema '{}', and this release reads reports of '{}'", origin_,
                       names_.schema.substr(0, 80), report_schema);
    }
    if (damage_) damage_->refuse(origin_);
    for (const char* list : {"nodes", "results"}) {
      if (!seen_.contains(list)) throw UsageError("{}: /{} should be an array", origin_, list);
    }
    if (!names_.verdict) throw UsageError("{}: /verdict is missing", origin_);
    run_.policy.visit_fields([&](std::string_view name, double value) {
      const auto [above, most] = policy_range(name);
      if (value <= above || value > most)
        throw UsageError("{}: /policy/{} should be above {} and at most {}", origin_, name, above, most);
    });
  }

  template <class Enum>
  Enum known_or(const Open<Enum>& value, Enum fallback, std::string_view what) {
    if (const auto known = enum_in_any_case<Enum>(value.name())) return *known;
    run_.notes.push_back(fmt::format("The {} '{}' is unknown to this release, and is shown as {}.", what, value.name(),
                                     name_of(fallback)));
    return fallback;
  }

  void add_notes() {
    if (passed_over_ > 0)
      run_.notes.push_back(
          fmt::format("Results that this release does not understand were passed over: {}.", passed_over_));
    // A name that was retyped in one place makes two nodes of one.
    std::uint32_t node = 0;
    while (listed_nodes_.contains(node)) ++node;
    if (node < run_.nodes.size())
      run_.notes.push_back(
          fmt::format("Results name nodes that the report does not list, such as '{}'.", run_.nodes[node].name));
  }

  std::uint32_t node_named(std::string_view name) {
    const auto [place, added] = node_indexes_.try_emplace(std::string(name), run_.nodes.size());
    if (added) run_.nodes.push_back({.name = place->first});
    return place->second;
  }

  // An interface can have the name of an RDMA device, but only one of the two is listed.
  NicRef listed_nic(const NicName& name, std::optional<NicKind> kind) {
    const std::uint32_t node = node_named(name.node);
    std::vector<InventoryNic>& nics = run_.nodes[node].nics;
    const auto first = [&](auto holds) {
      return std::find_if(nics.begin(), nics.end(), [&](const InventoryNic& entry) {
        return entry.nic.port == name.port && entry.nic.name == name.device && holds(entry);
      });
    };
    auto found = first([](const InventoryNic& entry) { return entry.summary.listed; });
    if (found == nics.end()) found = first([&](const InventoryNic& entry) { return !kind || kind == entry.nic.kind; });
    if (found == nics.end()) found = nics.insert(found, {.nic = {.name = std::string(name.device), .port = name.port}});
    found->summary.listed = true;
    return {node, static_cast<std::uint32_t>(found - nics.begin())};
  }

  std::optional<std::uint32_t> used_address(NicRef nic, const NicName& name) {
    if (name.address.empty() && !name.gid_index) return std::nullopt;
    std::vector<NicAddress>& all = run_.nodes[nic.node].nics[nic.nic].nic.addresses;
    const auto same = [&](const NicAddress& each) {
      return each.gid_index == name.gid_index && each.text == name.address;
    };
    const std::uint32_t index = std::find_if(all.begin(), all.end(), same) - all.begin();
    if (index == all.size()) all.push_back({.text = std::string(name.address), .gid_index = name.gid_index});
    run_.summary(nic).note_use(index);
    return index;
  }

  void take_node(const Json& json) {
    Inventory named;
    read_into(json, node_members(named));
    if (named.name.empty()) throw JsonShapeError{"/name", "the node's name"};
    const std::uint32_t node = node_named(named.name);
    read_into(json, node_members(run_.nodes[node]));
    listed_nodes_.insert(node);
    const Json& devices = json_member(json, "devices");
    if (devices.IsNull()) return;
    if (!devices.IsArray()) throw JsonShapeError{"/devices", "an array"};
    run_.nodes[node].nics.reserve(devices.Size());
    for (rapidjson::SizeType index = 0; index < devices.Size(); ++index) take_device(named.name, devices[index], index);
  }

  void take_device(std::string_view node, const Json& json, std::size_t index) {
    DeviceNames names{{node}};
    InventoryNic unplaced;
    const auto first_look = device_members(unplaced, names);
    read_json_child(json, first_look, fmt::format("devices/{}", index));
    const NicRef ref = listed_nic(names, names.kind);
    InventoryNic& entry = run_.nodes[ref.node].nics[ref.nic];
    read_into(json, device_members(entry, names));
    Nic& nic = entry.nic;
    nic.kind = names.kind.value_or(nic.kind);
    if (!nic.pci && !names.pci.empty()) nic.pci = PciFunction{.address = std::string(names.pci)};
    if (!nic.card && (names.model || names.guid)) nic.card = CardIdentity{.model = names.model, .guid = names.guid};
    if (!entry.switch_port && !names.switch_name.empty())
      entry.switch_port =
          model::SwitchPort{{std::string(names.switch_name)}, names.switch_port, names.switch_port_name};
    has_switch_ports_ |= entry.switch_port.has_value();
    if (const auto address = used_address(ref, names); address && names.address_type)
      nic.addresses[*address].type = *names.address_type;
  }

  void take_inventory(const Json& json) {
    const bool named = named_nodes_.contains(read_if_known<std::string>(json_member(json, "name")).value_or(""));
    if (!named && !has_switch_ports_) return;
    Inventory inventory = read_inventory(json);
    take_switches(inventory);
    if (named) named_inventories_.push_back(std::move(inventory));
  }

  // What a repair ticket needs. The results refer to the addresses that have been read, so those stay.
  void describe_named_nodes() {
    for (Inventory& inventory : named_inventories_) {
      const auto index = node_indexes_.find(inventory.name);
      if (index == node_indexes_.end()) continue;
      Inventory& node = run_.nodes[index->second];
      node.settings = std::move(inventory.settings);
      node.amd_gpus = std::move(inventory.amd_gpus);
      for (InventoryNic& entry : node.nics) {
        for (const InventoryNic& full : inventory.nics) {
          if (full.nic.name != entry.nic.name || full.nic.port != entry.nic.port || full.nic.kind != entry.nic.kind)
            continue;
          entry.nic.addresses = std::exchange(entry.nic, full.nic).addresses;
          entry.link_down_count = full.link_down_count;
        }
      }
    }
  }

  void take_switches(const Inventory& inventory) {
    const auto node = node_indexes_.find(inventory.name);
    if (node == node_indexes_.end()) return;
    for (InventoryNic& entry : run_.nodes[node->second].nics) {
      for (const InventoryNic& full : inventory.nics) {
        if (full.switch_port && full.nic.name == entry.nic.name && full.nic.port == entry.nic.port)
          entry.switch_port = full.switch_port;
      }
    }
  }

  std::optional<Trial> read_trial(const Json& json) {
    ResultKind kind;
    read_json_value(json, kind);
    const bool named_retest = to_lower(trim(kind.purpose)) == "retest";
    const auto purpose = named_retest ? Purpose::measure : enum_in_any_case<Purpose>(kind.purpose);
    if (!kind.test || !kind.transport || !purpose || !kind.status) return std::nullopt;
    Trial trial{{.test = *kind.test,
                 .transport = *kind.transport,
                 .purpose = *purpose,
                 .size_bytes = default_size_bytes(*kind.test)}};
    ResultNames names;
    read_into(json, result_members(trial, kind, names));
    if (names.server.node.empty() || names.server.device.empty() || names.client.node.empty() ||
        names.client.device.empty())
      return std::nullopt;
    Measurement& made = trial.measurement;
    made.retest |= named_retest;
    made.client_listens = names.client_listens;
    made.server = listed_nic(names.server, std::nullopt);
    made.client = listed_nic(names.client, std::nullopt);
    trial.outcome.server.address = used_address(made.server, names.server);
    trial.outcome.client.address = used_address(made.client, names.client);
    if (kind.status == ResultStatus::failed)
      trial.outcome.failure = Failure{names.error_kind.value_or(FailureKind::broken), names.error_side,
                                      std::string(names.error.value_or(""))};
    return trial;
  }

  void take_trial(const Json& json, bool is_result) {
    std::optional<Trial> trial = read_trial(json);
    if (!trial) return void(++passed_over_);
    if (is_result && hands_over_at_once_) return take_result_(run_, *trial);
    if (!is_result && keep_ != Keep::whole) return;
    for (const Side side : both_sides) {
      if (keep_ != Keep::whole && !take_result_)
        std::erase_if(facts_of(*trial, side).counters,
                      [this](const auto& counter) { return !tells_of_trouble(counter.first); });
    }
    (is_result ? run_.trials : run_.checks).push_back(std::move(*trial));
  }

  bool tells_of_trouble(const std::string& counter) {
    const auto [known, added] = troubling_counters_.try_emplace(counter);
    if (added) known->second = node::tells_of_trouble(node::counter_meaning(counter).kind);
    return known->second;
  }

  const ReportText& file_;
  std::string_view origin_;
  Keep keep_;
  const TakeResult& take_result_;
  RunRecord run_{.policy = policy_before_reading()};
  RunNames names_;
  std::size_t inventory_count_ = 0;
  std::set<std::string, std::less<>> seen_;  // the document's members so far
  std::unordered_map<std::string, std::uint32_t> node_indexes_;
  std::set<std::uint32_t> listed_nodes_;
  std::set<std::string> named_nodes_;  // by a finding or a warning
  std::vector<Inventory> named_inventories_;
  std::unordered_map<std::string, bool> troubling_counters_;
  std::size_t passed_over_ = 0;
  bool has_settings_ = false;
  bool has_switch_ports_ = false;
  bool hands_over_at_once_ = false;
  std::optional<JsonShapeError> damage_;
};

}  // namespace

RunRecord read_report(const ReportText& file, Keep keep, const TakeResult& take_result) {
  // The results refer to NICs by their place in the inventories, which come last in the file.
  std::vector<Inventory> inventories;
  if (keep == Keep::whole) {
    parse_json_in_pieces(
        file.text(), file.path().native(),
        {[](auto name) { return name == "inventories"; }, [](auto, auto&) {},
         [&](auto, auto, auto& json) { inventories.push_back(read_inventory(json)); }, [&] { file.release_pages(); }});
  }
  const bool had_any = !inventories.empty();
  RunRecord run = ReportReader(file, keep, take_result, std::move(inventories)).read();
  // Those of other nodes than the report lists are of no use.
  return run.complete || !had_any ? std::move(run) : ReportReader(file, keep, take_result, {}).read();
}

}  // namespace rdma_probe::report
