#include <set>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/machine_options.hpp"
#include "cli/node_documents.hpp"
#include "node/fabric.hpp"
#include "watch/movement.hpp"

namespace rdma_probe::commands {
namespace {

// By port, and by device for the counters that its ports do not have.
using Readings = std::map<std::string, node::CounterSnapshot>;

Readings take_readings(const std::vector<Nic>& ports, const Path& sysroot) {
  Readings readings;
  const auto snapshots = node::read_all_counters(ports, sysroot, node::patient_port_limit);
  std::set<std::string> seen;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto& snapshot = snapshots[i];
    if (!snapshot)
      throw Error("the counters of {} did not answer; look for firmware errors in dmesg", node::port_name(ports[i]));
    readings[node::port_name(ports[i])] = *snapshot;
    if (!ports[i].is_rdma() || !seen.insert(ports[i].name).second) continue;
    node::CounterValues shared = node::read_device_counters(ports[i].name, sysroot);
    std::erase_if(shared, [&](const auto& entry) { return snapshot->values.contains(entry.first); });
    if (!shared.empty()) readings[ports[i].name].values = std::move(shared);
  }
  return readings;
}

// The 4-byte counters go under both names: the kernel's, and one in bytes.
void add_counters(const std::string& port, node::CounterValues values, CountersDocument& document) {
  values.merge(node::with_data_in_bytes(values));
  for (const auto& [name, value] : values) {
    CounterEntry& entry = document.counters[name];
    entry.value += value;
    entry.ports[port] = value;
  }
}

void note_stuck_counters(const std::string& port, const node::CounterSnapshot& snapshot) {
  for (const auto& [name, value] : snapshot.values) {
    if (node::counter_is_stuck(name, value)) {
      print_note(fmt::format("{} of {} is stuck at its maximum; 'perfquery -R' resets it", name, port));
    }
  }
}

CountersDocument counter_totals(const std::vector<Nic>& ports, const Path& sysroot) {
  CountersDocument document;
  for (const auto& [port, snapshot] : take_readings(ports, sysroot)) {
    note_stuck_counters(port, snapshot);
    add_counters(port, snapshot.values, document);
  }
  return document;
}

CountersDocument counter_rates(const std::vector<Nic>& ports, const Path& sysroot, Duration interval) {
  const auto start = Clock::now();
  const Readings before = take_readings(ports, sysroot);
  for (const auto& entry : before) interval = std::max(interval, watch::shortest_interval(entry.second));
  std::this_thread::sleep_until(start + interval);
  const double elapsed_s = to_seconds(Clock::now() - start);
  CountersDocument document{.interval_s = elapsed_s};
  for (const auto& [port, after] : take_readings(ports, sysroot)) {
    const auto earlier = before.find(port);
    if (earlier == before.end()) continue;
    note_stuck_counters(port, after);
    node::CounterValues moved;
    for (const auto& [name, value] : after.values) {
      const auto old = earlier->second.values.find(name);
      if (old != earlier->second.values.end()) moved[name] = node::counter_movement(name, old->second, value);
    }
    add_counters(port, std::move(moved), document);
  }
  for (auto& entry : document.counters) entry.second.rate_per_s = static_cast<double>(entry.second.value) / elapsed_s;
  return document;
}

std::string counter_figure(const CounterEntry& entry) {
  return entry.rate_per_s ? fmt::format("{:.1f}", *entry.rate_per_s) : std::to_string(entry.value);
}

void print_counters(const CountersDocument& document) {
  Table table{.columns = {{"Counter", Align::left},
                          {document.interval_s ? "Per second" : "Total"},
                          {"Class", Align::left},
                          {"Meaning", Align::left}}};
  for (const auto& [name, entry] : document.counters) {
    const node::CounterMeaning meaning = node::counter_meaning(name);
    table.rows.push_back(
        {name, counter_figure(entry), std::string(name_of(meaning.kind)), std::string(meaning.explanation)});
  }
  print_first_table(table);
}

void keep_only(const std::string& name, const std::vector<Nic>& ports, CountersDocument& document) {
  std::erase_if(document.counters, [&](const auto& entry) { return to_lower(entry.first) != to_lower(name); });
  if (document.counters.empty()) {
    document.absent.push_back(name);
    return;
  }
  const node::CounterValues& having = document.counters.begin()->second.ports;
  std::vector<std::string> lacking;
  for (const Nic& nic : ports) {
    if (!having.contains(node::port_name(nic)) && !having.contains(nic.name)) lacking.push_back(node::port_name(nic));
  }
  if (!lacking.empty()) print_note(fmt::format("{} is absent on {}", name, join(lacking, ", ")));
}

}  // namespace

ExitStatus counters_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe counters", "Shows port counters, summed over ports and devices.");
  MachineOptions options(line);
  options.add_dev(line, "Only these ports or interfaces");
  std::vector<std::string> names;
  std::optional<Duration> interval;
  line.remaining("NAME", names, "Print this counter's figure alone");
  line.option(
      "--interval", [&](const std::string& text) { interval = parse_duration(text); }, "TIME",
      "Show the rates per second over this long: 500ms, 10s");
  line.parse(arguments);
  if (names.size() > 1) throw UsageError("give one counter's name, or none for all; ports go after --dev");
  if (interval && *interval < 1ms) throw UsageError("--interval must be at least 1ms");
  const node::Source source = options.source();
  if (!source.has_sysroot()) throw UsageError("an XML file holds no counters; leave --xml out, or add --sysroot");

  const node::NodeModel model = options.read_ports();
  std::vector<Nic> ports = options.existing_ports(model);
  // A port that manages planes would add its parent's traffic a second time.
  if (!options.select(model).named)
    std::erase_if(ports, [](const Nic& nic) { return nic.management_only.has_value(); });
  CountersDocument document =
      interval ? counter_rates(ports, source.sysroot, *interval) : counter_totals(ports, source.sysroot);
  if (!names.empty()) keep_only(names.front(), ports, document);
  if (options.json()) {
    fmt::print("{}", json_text(document));
  } else if (names.empty()) {
    print_counters(document);
  } else {
    fmt::print("{}\n", document.counters.empty() ? "absent" : counter_figure(document.counters.begin()->second));
  }
  if (ports.empty()) throw Error("there is no RDMA port; --dev NAME shows a network interface's counters");
  if (!document.counters.empty()) return ExitStatus::healthy;
  if (names.empty()) throw Error("no counter can be read under {}", (source.sysroot / "sys/class").string());
  throw Error("{} is absent: no port has a readable counter of that name; 'rdma-probe counters' lists them",
              names.front());
}

}  // namespace rdma_probe::commands
