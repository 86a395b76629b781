#include "watch/sampler.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/discovery.hpp"
#include "node/ethtool.hpp"
#include "node/fabric.hpp"
#include "node/patience.hpp"
#include "node/selection.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::watch {
namespace {

struct CounterSource {
  Nic nic;
  Path sysroot;
  bool with_link_statistics = false;  // an RDMA port has those of its own interface
};

node::CounterSnapshot read_source(const CounterSource& source) {
  const Nic& nic = source.nic;
  node::CounterSnapshot snapshot = node::read_counters(nic, source.sysroot);
  const auto add_from_netdev = [&](const char* name, const char* file) {
    const auto text = read_attribute(source.sysroot / "sys/class/net" / nic.netdev / file);
    if (const auto value = parse_number<std::uint64_t>(text.value_or(""))) snapshot.values.try_emplace(name, *value);
  };
  if (source.with_link_statistics) {
    node::CounterValues link;
    node::add_link_statistics(node::read_ethtool_statistics(nic.netdev), link);
    snapshot.values.merge(link);
  }
  if (!nic.netdev.empty()) add_from_netdev("link_downed", "carrier_down_count");
  // Soft-RoCE counts no bytes itself.
  if (nic.software) {
    add_from_netdev("tx_bytes", "statistics/tx_bytes");
    add_from_netdev("rx_bytes", "statistics/rx_bytes");
  }
  return snapshot;
}

// The job keeps the cores busy and can interrupt a reading, whose time is then uncertain. So a slow one is repeated.
Reading quickest_reading(const CounterSource& source) {
  constexpr int most_tries = 3;
  constexpr Duration quick_enough = 10ms;
  Reading best;
  for (int tries = 0; tries == 0 || (tries < most_tries && best.ended - best.began > quick_enough); ++tries) {
    Reading reading{.began = Clock::now()};
    reading.counters = read_source(source);
    reading.ended = Clock::now();
    if (tries == 0 || reading.ended - reading.began < best.ended - best.began) best = std::move(reading);
    if (Clock::now() - best.began > node::patient_port_limit / 4) break;
  }
  return best;
}

std::vector<Nic> chosen_nics(const node::NodeModel& model, const std::string& devices) {
  node::PortSelection selection = node::select_fabric_ports(model, devices);
  if (selection.named) return std::move(selection.ports);
  const auto excluded = node::parse_port_patterns(split(devices, ",")).excluded;
  for (const Nic& nic : model.interfaces) {
    if (std::none_of(excluded.begin(), excluded.end(), [&](const auto& pattern) { return pattern.matches(nic); }))
      selection.ports.push_back(nic);
  }
  return std::move(selection.ports);
}

bool is_bridge(const Nic& nic, const Path& sysroot) {
  return read_attribute(sysroot / "sys/class/net" / nic.name / "bridge/bridge_id").has_value();
}

// Traffic to the node's own addresses never reaches a NIC.
std::optional<TcpSockets> without_local_sockets(std::optional<TcpSockets> sockets, const node::NodeModel& model) {
  if (!sockets) return sockets;
  for (const Nic& nic : model.interfaces) {
    for (const NicAddress& address : nic.addresses)
      std::erase_if(*sockets, [&](const auto& entry) { return entry.second.peer_address == address.text; });
  }
  return sockets;
}

// Soft-RoCE and its interface have one count of bytes between them, which goes to the one that made the packets.
void settle_shared_bytes(const std::vector<Nic>& nics, std::vector<NicSample>& samples) {
  constexpr double negligible_share = 0.01;
  std::vector<std::string> covered;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    const auto interface = std::find_if(samples.begin(), samples.end(), [&](const NicSample& sample) {
      return sample.kind == NicKind::ethernet && sample.device == nics[i].netdev;
    });
    if (!nics[i].software || interface == samples.end()) continue;
    std::uint64_t tcp_packets = 0;
    for (const TcpFlow& flow : interface->flows.value_or(std::vector<TcpFlow>())) tcp_packets += flow.packets;
    const auto rdma_packets = static_cast<double>(samples[i].packets.value_or(0));
    // A receiver of TCP has no flows, but its interface counts far more packets than the device.
    const bool mostly_rdma = static_cast<double>(tcp_packets) <= negligible_share * rdma_packets &&
                             static_cast<double>(interface->packets.value_or(0)) < 1.5 * rdma_packets;
    if (mostly_rdma && interface->counters.empty()) covered.push_back(interface->device);
    if (!mostly_rdma && rdma_packets > 0) samples[i].send_gbps = samples[i].receive_gbps = std::nullopt;
    if (samples[i].packets == 0U) samples[i].send_gbps = samples[i].receive_gbps = 0;
  }
  std::erase_if(samples, [&](const NicSample& sample) {
    return sample.kind == NicKind::ethernet && std::count(covered.begin(), covered.end(), sample.device) > 0;
  });
}

}  // namespace

Sampler::Sampler(const std::string& devices, Path sysroot) : sysroot_(std::move(sysroot)) {
  node::read_ports(model_, sysroot_, node::patient_port_limit, false);
  nics_ = chosen_nics(model_, devices);
  if (nics_.empty()) throw Error("it has no NIC{}", devices.empty() ? "" : " that --dev selects");
}

std::vector<std::optional<Reading>> Sampler::read_nics() const {
  std::vector<std::function<Reading()>> jobs;
  jobs.reserve(nics_.size());
  for (const Nic& nic : nics_) {
    const bool is_under_port = std::any_of(nics_.begin(), nics_.end(), [&](const Nic& port) {
      return port.is_rdma() && !port.software && port.netdev == nic.name;
    });
    const CounterSource source{nic, sysroot_, !nic.is_rdma() && nic.pci && !is_under_port && node::is_live(sysroot_)};
    jobs.emplace_back([source] { return quickest_reading(source); });
  }
  return node::run_with_patience(std::move(jobs), node::patient_port_limit);
}

std::optional<TcpSockets> Sampler::read_sockets() const {
  if (!node::is_live(sysroot_)) return std::nullopt;
  return without_local_sockets(read_tcp_sockets(Deadline(node::patient_port_limit)), model_);
}

Duration Sampler::shortest_interval() const {
  Duration longest{};
  for (const auto& reading : read_nics()) {
    if (reading) longest = std::max(longest, watch::shortest_interval(reading->counters));
  }
  return longest;
}

void Sampler::start() {
  sockets_before_ = read_sockets();
  before_ = read_nics();
}

std::vector<NicSample> Sampler::finish() {
  const auto sockets = read_sockets();
  const auto after = read_nics();
  node::refresh_ports(model_, sysroot_, node::patient_port_limit);
  std::vector<NicSample> samples;
  for (std::size_t i = 0; i < nics_.size(); ++i) {
    const Nic& nic = nics_[i];
    NicSample& sample = samples.emplace_back(sample_between(nic, before_.at(i), after[i]));
    const std::vector<Nic>& now = nic.is_rdma() ? model_.nics : model_.interfaces;
    const auto same = std::find_if(now.begin(), now.end(),
                                   [&](const Nic& other) { return other.name == nic.name && other.port == nic.port; });
    if (same == now.end() || same->state != "unknown") sample.is_active = same != now.end() && same->active();
    // Containers come and go with interfaces of their own, and their bridge loses its carrier with the last of them.
    if (!nic.is_rdma() && !nic.pci && (same == now.end() || is_bridge(nic, sysroot_))) sample.was_active = false;
    if (nic.is_rdma()) continue;
    for (const NicAddress& address : nic.addresses) sample.addresses.push_back(address.text);
    if (sockets && sockets_before_) sample.flows = flows_from(sample.addresses, *sockets_before_, *sockets);
  }
  settle_shared_bytes(nics_, samples);
  return samples;
}

}  // namespace rdma_probe::watch
