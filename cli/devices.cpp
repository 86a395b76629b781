#include <infiniband/verbs.h>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/machine_options.hpp"
#include "node/addresses.hpp"
#include "node/fabric.hpp"
#include "node/host_support.hpp"
#include "node/nccl_settings.hpp"
#include "node/partitions.hpp"
#include "node/patience.hpp"
#include "node/rates.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::commands {
namespace {

std::optional<int> query_active_mtu(const std::string& name, int port) {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr), ibv_free_device_list);
  for (ibv_device** device = list.get(); device != nullptr && *device != nullptr; ++device) {
    if (name != ibv_get_device_name(*device)) continue;
    const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(*device), ibv_close_device);
    ibv_port_attr attributes{};
    if (context && ibv_query_port(context.get(), port, &attributes) == 0) return 128 << attributes.active_mtu;
  }
  return std::nullopt;
}

// sysfs shows no MTU for InfiniBand and EFA, so only for those is the device opened.
void ask_verbs_for_mtus(std::vector<Nic>& ports) {
  std::vector<Nic*> lacking;
  std::vector<std::function<std::optional<int>()>> jobs;
  for (Nic& nic : ports) {
    if (nic.mtu_bytes || !nic.is_rdma() || !nic.active()) continue;
    lacking.push_back(&nic);
    jobs.emplace_back([name = nic.name, port = nic.port] { return query_active_mtu(name, port); });
  }
  const auto answers = node::run_with_patience(std::move(jobs), node::patient_port_limit);
  for (std::size_t i = 0; i < answers.size(); ++i) lacking[i]->mtu_bytes = answers[i].value_or(std::nullopt);
}

std::optional<std::string> link_layer_of(NicKind kind) {
  if (kind == NicKind::other) return std::nullopt;
  return kind == NicKind::infiniband ? "InfiniBand" : kind == NicKind::efa ? "EFA" : "Ethernet";
}

std::vector<std::string> libfabric_domains(const Nic& nic) {
  return nic.kind == NicKind::efa ? std::vector{nic.name + "-rdm", nic.name + "-dgrm"} : std::vector<std::string>();
}

// A port, with the address that the probe would choose, or an empty one.
struct ListedPort {
  const Nic& nic;
  NicAddress gid;

  const std::string& netdev() const { return gid.netdev.empty() ? nic.netdev : gid.netdev; }

  template <class Visitor>
  void visit_fields(Visitor&& member) const {
    member("name", nic.name);
    member("port", nic.port);
    member("state", nic.state);
    member("kind", nic.kind);
    member("link_layer", link_layer_of(nic.kind));
    member("software", nic.software);
    member("rate_gbps", nic.rate_gbps);
    member("line_rate_gbps", node::line_rate_gbps(nic));
    member("mtu_bytes", nic.mtu_bytes);
    member("firmware", IfSet{nic.firmware});
    member("netdev", IfSet{netdev()});
    member("lid", nic.lid);
    member("gid_index", gid.gid_index);
    member("gid", IfSet{gid.text});
    if (!gid.text.empty()) member("gid_type", gid.type);
    member("numa_node", nic.numa_node);
    if (const auto& pci = nic.pci) {
      const bool below_degraded = node::degraded_uplink(*pci) != nullptr;
      member("pci", pci->address);
      member("pcie_link", pci->link);
      member("pcie_max_link", pci->max_link);
      if (below_degraded || (pci->link && pci->max_link))
        member("pcie_degraded", below_degraded || node::pcie_degraded(*pci));
      member("pcie_uplinks", IfSet{pci->uplinks});
      member("physical_function", pci->physical_function);
    }
    if (nic.kind == NicKind::efa) member("libfabric_domains", libfabric_domains(nic));
    member("addresses", nic.addresses);
    member("driver", nic.driver);
    member("card", nic.card);
    member("bond", nic.bond);
    member("partition_keys", IfSet{nic.partition_keys});
    member("management_only", nic.management_only);
    member("unused", nic.unused);
  }
};

struct MemlockEntry {
  bool unlimited = false;
  std::optional<std::uint64_t> soft_bytes;
  std::optional<std::uint64_t> hard_bytes;
  RDMA_PROBE_FIELDS(unlimited, soft_bytes, hard_bytes)
};

struct DevicesDocument {
  std::string schema = "rdma-probe-devices/1";
  std::vector<ListedPort> devices;
  std::optional<node::GpuDirectSupport> gpu_direct;
  std::optional<MemlockEntry> memlock;
  RDMA_PROBE_FIELDS(schema, devices, gpu_direct, memlock)
};

template <class Number>
std::string number_cell(const std::optional<Number>& value) {
  return value ? fmt::format("{:g}", static_cast<double>(*value)) : "";
}

std::vector<std::string> port_row(const ListedPort& port) {
  const Nic& nic = port.nic;
  const PciFunction pci = nic.pci.value_or(PciFunction{});
  std::string gid = port.gid.gid_index ? fmt::format("{}: {}", *port.gid.gid_index, port.gid.text) : port.gid.text;
  if (port.gid.type == AddressType::roce_v1 || port.gid.type == AddressType::roce_v2)
    gid += port.gid.type == AddressType::roce_v1 ? " v1" : " v2";
  std::string pcie = pci.link ? node::describe_pcie_link(*pci.link) : "";
  if (node::pcie_degraded(pci) && pci.max_link) pcie += ", degraded from " + node::describe_pcie_link(*pci.max_link);
  const std::string link = nic.kind == NicKind::roce    ? "RoCE"
                           : nic.kind == NicKind::iwarp ? "iWARP"
                                                        : link_layer_of(nic.kind).value_or("other");
  return {nic.name,
          std::to_string(nic.port),
          nic.state,
          (nic.software ? "Soft-" : "") + link,
          number_cell(nic.rate_gbps),
          number_cell(nic.mtu_bytes),
          nic.firmware,
          port.netdev(),
          number_cell(nic.lid),
          gid,
          number_cell(nic.numa_node),
          pci.address,
          pcie,
          join(libfabric_domains(nic), " ")};
}

std::optional<std::string> uplink_remark(const Nic& nic) {
  if (!nic.pci) return std::nullopt;
  if (const PcieUplink* uplink = node::degraded_uplink(*nic.pci)) return node::describe_degraded_uplink(*uplink);
  const auto narrowest = node::narrowest_pcie_link(*nic.pci);
  if (!narrowest || !nic.pci->link) return std::nullopt;
  const double own_gbps = std::min(node::pcie_payload_gbps(*nic.pci->link), node::link_payload_gbps(nic).value_or(0));
  if (node::pcie_payload_gbps(*narrowest) >= own_gbps) return std::nullopt;
  return fmt::format("its way to host memory is PCIe {}", node::describe_pcie_link(*narrowest));
}

// What few ports have, and so gets no column.
std::vector<std::string> port_remarks(const Nic& nic) {
  std::vector<std::string> remarks;
  if (nic.management_only) remarks.push_back("no part of the fabric, since " + *nic.management_only);
  if (nic.pci && nic.pci->physical_function) remarks.push_back("a virtual function of " + *nic.pci->physical_function);
  if (nic.bond) {
    std::vector<std::string> members;
    for (const BondMember& member : nic.bond->members) members.push_back(member.netdev + (member.up ? "" : " (down)"));
    remarks.push_back(fmt::format("{} bonds {} by {}", nic.bond->netdev, join(members, " and "), nic.bond->mode));
  }
  const auto& keys = nic.partition_keys;
  if (keys.size() > 1 || (keys.size() == 1 && keys.front().key != 0xffff)) {
    remarks.push_back("partition keys " + node::describe_partition_keys(keys));
  }
  if (const auto remark = uplink_remark(nic)) remarks.push_back(*remark);
  return remarks;
}

void print_port_remarks(const std::vector<Nic>& ports) {
  std::string lines;
  for (const Nic& nic : ports) {
    const std::string remarks = join(port_remarks(nic), "; ");
    if (!remarks.empty()) lines += printable(node::device_label(nic.name, nic.port) + ": " + remarks) + "\n";
  }
  if (!lines.empty()) fmt::print("\n{}", lines);
}

void print_devices(const DevicesDocument& document, const std::vector<Nic>& ports) {
  constexpr Align left = Align::left;
  Table table{.columns = {{"Device", left},
                          {"Port"},
                          {"State", left},
                          {"Link", left},
                          {"Gb/s"},
                          {"MTU"},
                          {"Firmware", left},
                          {"Netdev", left},
                          {"LID"},
                          {"GID", left},
                          {"NUMA"},
                          {"PCI", left},
                          {"PCIe", left},
                          {"libfabric domains", left}}};
  for (const ListedPort& port : document.devices) table.rows.push_back(port_row(port));
  print_first_table(table);
  print_port_remarks(ports);
  if (table.rows.empty()) fmt::print("No RDMA devices.\n");
  if (!document.gpu_direct || !document.memlock) return;
  const node::GpuDirectSupport& support = *document.gpu_direct;
  fmt::print("\ngdrcopy: {}\npeer memory: {}\ndmabuf: {}\nmemlock: {}", support.gdrcopy ? "yes" : "no",
             support.peer_memory_module.value_or("no"),
             !support.dmabuf   ? "unknown"
             : *support.dmabuf ? "yes"
                               : "no",
             node::describe_memlock(document.memlock->soft_bytes));
  const bool raisable = document.memlock->soft_bytes != document.memlock->hard_bytes;
  fmt::print("{}\n",
             raisable ? fmt::format(" (hard limit {})", node::describe_memlock(document.memlock->hard_bytes)) : "");
}

}  // namespace

ExitStatus devices_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe devices", "Lists each RDMA port, with the GID that the probe would choose.");
  MachineOptions options(line);
  options.add_dev(line, "Only these ports or interfaces");
  node::AddressWishes wishes;
  line.option(
      "--netdev", [&](const std::string& list) { wishes.netdevs = split(list, ","); }, "LIST",
      "Choose GIDs of these network interfaces only");
  line.parse(arguments);

  const node::Source source = options.source();
  const node::NodeModel model = options.read_ports();
  std::vector<Nic> ports = options.existing_ports(model);
  if (source.has_sysroot() && node::is_live(source.sysroot)) {
    ask_verbs_for_mtus(ports);
    const node::NcclSettings nccl = node::NcclSettings::of_this_process(model.gpus);
    for (Nic& nic : ports) nic.job_gid_index = nccl.gid_index_for(nic);
  }
  DevicesDocument document;
  for (const Nic& nic : ports) {
    const auto best = node::best_address(nic, wishes);
    document.devices.push_back({nic, best ? nic.addresses[*best] : NicAddress{}});
    if (nic.active() && !best && !nic.management_only && !model.from_xml)
      print_note(node::explain_no_address(nic, wishes));
  }
  if (source.has_sysroot()) {
    const node::MemlockLimits limits = node::memlock_limits();
    document.gpu_direct = node::gpu_direct_support(source.sysroot);
    document.memlock = {!limits.soft_bytes, limits.soft_bytes, limits.hard_bytes};
  }
  options.json() ? fmt::print("{}", json_text(document)) : print_devices(document, ports);
  node::require_readable(model);
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
