#include "job/fault_counters.hpp"

#include "base/text.hpp"
#include "job/log.hpp"
#include "job/state.hpp"
#include "job/stored.hpp"
#include "node/counters.hpp"
#include "node/patience.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::job {
namespace {

constexpr Duration counter_read_limit = 250ms;

struct PortCounters {
  std::string device;
  int port = 1;
  bool rdma = false;
  node::CounterValues values;
  RDMA_PROBE_FIELDS(device, port, rdma, values)
};

// job-<id>/counters.json
struct CounterRecord {
  std::string schema = "rdma-probe-job-counters/1";
  std::string boot_id;
  std::vector<PortCounters> ports;
  RDMA_PROBE_FIELDS(schema, boot_id, ports)
};

Path counter_record_path(const JobSettings& settings, JobId job) { return job_folder(settings, job) / "counters.json"; }

// Listed here and not taken from the node's model, so that this can run beside discovery, and without it.
std::vector<PortCounters> counted_ports(const Path& sysroot) {
  std::vector<PortCounters> ports;
  const Path devices = sysroot / "sys/class/infiniband";
  for (const std::string& device : list_folder(devices)) {
    for (const std::string& port : list_folder(devices / device / "ports")) {
      if (const auto number = parse_number<int>(port)) ports.push_back({device, *number, true});
    }
  }
  for (const std::string& name : list_folder(sysroot / "sys/class/net")) {
    const Path card = sysroot / "sys/class/net" / name / "device";
    if (path_present(card) && !path_present(card / "infiniband")) ports.push_back({name});
  }
  return ports;
}

// Only the files that matter are opened: on some cards each read is a command to the firmware.
void add_fault_counters(const Path& path, node::CounterValues& values) {
  node::Problems ignored;
  const node::SysfsFolder folder(path, ignored);
  for (const std::string& name : list_folder(path)) {
    const node::CounterClass kind = node::counter_meaning(name).kind;
    if (kind != node::CounterClass::error && kind != node::CounterClass::retry) continue;
    if (const auto value = parse_number<std::uint64_t>(folder.text(name).value_or(""))) values[name] = *value;
  }
}

// The same ports with their values as they are now, and with none where the device does not answer.
std::vector<PortCounters> read_port_counters(std::vector<PortCounters> ports, const Path& sysroot) {
  std::vector<std::function<node::CounterValues()>> readings;
  readings.reserve(ports.size());
  for (const PortCounters& port : ports) {
    const Path rdma = sysroot / "sys/class/infiniband" / port.device / fmt::format("ports/{}", port.port);
    readings.emplace_back([folders = port.rdma ? std::vector{rdma / "counters", rdma / "hw_counters"}
                                               : std::vector{sysroot / "sys/class/net" / port.device / "statistics"}] {
      node::CounterValues values;
      for (const Path& folder : folders) add_fault_counters(folder, values);
      return values;
    });
  }
  auto results = node::run_with_patience(std::move(readings), counter_read_limit);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!results[i]) log_warning("skipped: the counters of {} did not answer in time", ports[i].device);
    ports[i].values = std::move(results[i]).value_or(node::CounterValues{});
  }
  return ports;
}

void log_port_rise(const PortCounters& before, const PortCounters& now) {
  std::vector<std::string> risen;
  for (const auto& [name, rise] : node::counter_deltas({before.values}, {now.values})) {
    risen.push_back(fmt::format("{} +{} ({})", name, rise, node::counter_meaning(name).explanation));
  }
  if (risen.empty()) return;
  const std::string port = before.rdma ? fmt::format(" port {}", before.port) : "";
  log_warning("counters of {}{} rose during the job: {}", before.device, port, join(risen, ", "));
}

}  // namespace

void save_fault_counters(const JobSettings& settings, JobId job) {
  const CounterRecord record{.boot_id = current_boot_id(settings.sysroot),
                             .ports = read_port_counters(counted_ports(settings.sysroot), settings.sysroot)};
  publish_file(counter_record_path(settings, job), stored_text(record));
}

void log_risen_counters(const JobSettings& settings, JobId job) {
  const auto record = load_stored<CounterRecord>(counter_record_path(settings, job));
  if (!record || is_other_boot(record->boot_id, current_boot_id(settings.sysroot))) return;
  const std::vector<PortCounters> now = read_port_counters(record->ports, settings.sysroot);
  for (std::size_t i = 0; i < now.size(); ++i) log_port_rise(record->ports[i], now[i]);
}

}  // namespace rdma_probe::job
