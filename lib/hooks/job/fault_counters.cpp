#include "job/fault_counters.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"
#include "job/log.hpp"
#include "job/state.hpp"
#include "job/stored.hpp"
#include "job/topology_cache.hpp"
#include "node/addresses.hpp"
#include "node/counters.hpp"
#include "node/interfaces.hpp"
#include "node/link_state.hpp"
#include "node/patience.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::job {
namespace {

// Other jobs, or this one's other tasks, may have every core.
constexpr Duration counter_read_limit = 2s;

struct PortCounters {
  std::string device;
  int port = 1;
  bool rdma = false;
  node::CounterValues values;
  std::string netdev;  // that a RoCE port runs on
  bool up = false;
  std::optional<std::uint64_t> down_count;
  RDMA_PROBE_FIELDS(device, port, rdma, values, netdev, up, down_count)
};

// job-<id>/counters.json
struct CounterRecord {
  std::string schema = "rdma-probe-job-counters/1";
  std::string boot_id;
  std::vector<PortCounters> ports;
  std::string node_name;
  std::string sysroot = "/";
  RDMA_PROBE_FIELDS(schema, boot_id, ports, node_name, sysroot)
};

Path counter_record_path(const Path& folder) { return folder / "counters.json"; }

// In a container the node's own link has no device. Bridges, tunnels and what is stacked on another interface go up and
// down for other reasons than a cable.
bool is_virtual_link_of_node(const Path& folder, const node::InterfaceAddresses& interface) {
  const auto marks_other_kind = [](const std::string& name) {
    return name == "bridge" || name == "tun_flags" || name.starts_with("lower_");
  };
  return !std::ranges::all_of(interface.addresses, node::is_link_local) && read_attribute(folder / "type") == "1" &&
         std::ranges::none_of(list_folder(folder), marks_other_kind);
}

// Listed here and not taken from the node's model, so that this can run beside discovery, and without it.
std::vector<PortCounters> counted_ports(const Path& sysroot) {
  std::vector<PortCounters> ports;
  const Path devices = sysroot / "sys/class/infiniband";
  for (const std::string& device : list_folder(devices)) {
    for (const std::string& port : list_folder(devices / device / "ports")) {
      if (const auto number = parse_number<int>(port)) ports.push_back({device, *number, true});
    }
  }
  node::InterfaceTable live = node::is_live(sysroot) ? node::list_live_interfaces() : node::InterfaceTable();
  for (const std::string& name : list_folder(sysroot / "sys/class/net")) {
    const Path folder = sysroot / "sys/class/net" / name;
    if (path_present(folder / "device") ? !path_present(folder / "device/infiniband")
                                        : is_virtual_link_of_node(folder, live[name]))
      ports.push_back({name});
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

PortCounters read_port(PortCounters port, const Path& sysroot) {
  const Path folder = port.rdma ? sysroot / "sys/class/infiniband" / port.device / fmt::format("ports/{}", port.port)
                                : sysroot / "sys/class/net" / port.device;
  port.values.clear();
  for (const char* part : port.rdma ? std::vector{"counters", "hw_counters"} : std::vector{"statistics"})
    add_fault_counters(folder / part, port.values);
  if (port.rdma && port.netdev.empty()) port.netdev = read_attribute(folder / "gid_attrs/ndevs/0").value_or("");
  const NicKind kind = !port.rdma ? NicKind::ethernet : port.netdev.empty() ? NicKind::infiniband : NicKind::roce;
  const node::LinkState link =
      node::read_link_state({.name = port.device, .port = port.port, .kind = kind, .netdev = port.netdev}, sysroot);
  port.up = link.up;
  port.down_count = link.down_count;
  return port;
}

// The same ports as they are now, and without values where the device does not answer.
std::vector<PortCounters> read_port_counters(std::vector<PortCounters> ports, const Path& sysroot) {
  std::vector<std::function<PortCounters()>> readings;
  readings.reserve(ports.size());
  for (const PortCounters& port : ports) readings.emplace_back([port, sysroot] { return read_port(port, sysroot); });
  auto results = node::run_with_patience(std::move(readings), counter_read_limit);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!results[i]) log_warning("skipped: the counters of {} did not answer in time", ports[i].device);
    ports[i].values.clear();
    ports[i] = std::move(results[i]).value_or(ports[i]);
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

// Packets are resent all day on a healthy fabric. These count the times that a peer stayed silent.
bool counts_silence(std::string_view name) {
  constexpr std::string_view names[] = {"local_ack_timeout_err", "req_transport_retries_exceeded",
                                        "retry_exceeded_err",    "unresponsive_remote_events",
                                        "max_retry_exceeded",    "req_tx_retry_excd_err"};
  return std::ranges::count(names, name) > 0;
}

// "mlx5_0:1 (eth2, 192.0.2.7)": with what other programs' errors call it.
std::string port_with_aliases(const PortCounters& port, const node::NodeModel& model) {
  std::vector<std::string> aliases;
  if (!port.netdev.empty()) aliases.push_back(port.netdev);
  for (const Nic& nic : port.rdma ? model.nics : model.interfaces) {
    if (nic.name != port.device || nic.port != port.port) continue;
    if (nic.lid > 0) aliases.push_back(fmt::format("LID {}", nic.lid.value_or(0)));
    for (const NicAddress& address : nic.addresses) {
      if (!node::is_link_local(address) && aliases.size() < 4 && std::ranges::count(aliases, address.text) == 0)
        aliases.push_back(address.text);
    }
  }
  const std::string name = port.rdma ? fmt::format("{}:{}", port.device, port.port) : port.device;
  return aliases.empty() ? name : fmt::format("{} ({})", name, join(aliases, ", "));
}

void add_port_news(const PortCounters& before, const PortCounters& now, const std::string& name,
                   std::vector<std::string>& news) {
  // The job cannot have used a link that was down when it began.
  if (!before.up) return;
  std::uint64_t drops =
      before.down_count && now.down_count > before.down_count ? *now.down_count - *before.down_count : 0;
  std::vector<std::string> errors;
  std::vector<std::string> silences;
  for (const auto& [counter, rise] : node::counter_deltas({before.values}, {now.values})) {
    if (counter == "link_downed") {
      drops = std::max(drops, rise);
    } else if (counts_silence(counter) || node::counter_meaning(counter).kind == node::CounterClass::error) {
      (counts_silence(counter) ? silences : errors).push_back(fmt::format("{} +{}", counter, rise));
    }
  }
  if (drops > 0 || !now.up) {
    news.push_back(fmt::format("the link of {} dropped {}{}", name, drops > 1 ? fmt::format("{} times", drops) : "once",
                               now.up ? "" : " and is still down"));
  }
  if (!errors.empty()) news.push_back(fmt::format("errors rose on {}: {}", name, join(errors, ", ")));
  if (!silences.empty()) news.push_back(fmt::format("peers did not answer {}: {}", name, join(silences, ", ")));
}

}  // namespace

void save_fault_counters(const JobSettings& settings, const Job& job) {
  const CounterRecord record{.boot_id = current_boot_id(settings.sysroot),
                             .ports = read_port_counters(counted_ports(settings.sysroot), settings.sysroot),
                             .node_name = job.node_name,
                             .sysroot = settings.sysroot};
  publish_file(counter_record_path(job_folder(settings, job.id)), stored_text(record));
}

std::string take_link_news(const Path& job_folder) {
  const auto record = load_stored<CounterRecord>(counter_record_path(job_folder));
  if (!record || is_other_boot(record->boot_id, current_boot_id(record->sysroot))) return "";
  const std::vector<PortCounters> now = read_port_counters(record->ports, record->sysroot);
  const node::NodeModel model =
      read_job_topology(job_folder / "topology.json", record->sysroot).value_or(node::NodeModel());
  std::vector<std::string> news;
  for (std::size_t i = 0; i < now.size(); ++i) {
    // Soft-RoCE's interface is listed too, and its port speaks for it.
    if (std::ranges::count(now, now[i].device, &PortCounters::netdev) == 0)
      add_port_news(record->ports[i], now[i], port_with_aliases(now[i], model), news);
  }
  const std::string node = record->node_name.empty() ? local_host_name() : record->node_name;
  std::string line = printable(fmt::format("{}: during this job, {}", node, join(news, "; ")));
  if (news.empty() || read_attribute(job_folder / "told") == line) return "";
  publish_file(job_folder / "told", line);
  return line;
}

void log_risen_counters(const JobSettings& settings, JobId job) {
  const auto record = load_stored<CounterRecord>(counter_record_path(job_folder(settings, job)));
  if (!record || is_other_boot(record->boot_id, current_boot_id(settings.sysroot))) return;
  const std::vector<PortCounters> now = read_port_counters(record->ports, settings.sysroot);
  for (std::size_t i = 0; i < now.size(); ++i) log_port_rise(record->ports[i], now[i]);
}

}  // namespace rdma_probe::job
