#include <algorithm>

#include "base/text.hpp"
#include "cli/machine_options.hpp"
#include "cli/node_documents.hpp"
#include "node/fabric.hpp"
#include "node/patience.hpp"
#include "node/sysfs.hpp"
#include "transport/job_path.hpp"
#include "transport/mlx5_library.hpp"

namespace rdma_probe::commands {
namespace {

// Only an open device tells whether it has Data Direct.
void place_as_nccl_does(node::NodeModel& model) {
  using OpenDevice = std::shared_ptr<transport::Device>;
  std::vector<std::function<OpenDevice()>> jobs;
  for (const Nic& nic : model.nics) {
    const bool may_have_it = nic.driver == "mlx5_core" && !nic.management_only && nic.unused != true;
    jobs.emplace_back([=] { return may_have_it ? std::make_shared<transport::Device>(nic, false) : nullptr; });
  }
  if (!transport::node_has_data_direct()) jobs.clear();
  auto devices = node::run_with_patience(std::move(jobs), node::patient_port_limit);
  devices.resize(model.nics.size());
  const auto device_of = [&](std::size_t nic) { return devices[nic].value_or(nullptr).get(); };
  const auto nccl = node::NcclSettings::of_this_process(model.gpus);
  if (const auto departure = transport::follow_nccl_layout(nccl, model, device_of)) print_note(*departure);
}

AffinityDocument affinity_document(const node::NodeModel& model) {
  AffinityDocument document;
  const std::vector<const Nic*> devices = node::fabric_devices(model);
  for (const Nic* nic : devices) {
    document.nics.push_back(
        {nic->name, nic->state, unless_empty(nic->pci ? nic->pci->address : ""), nic->numa_node, nic->package});
  }
  for (const node::GpuAffinity& affinity : node::gpu_affinity(model)) {
    const node::Gpu& gpu = model.gpus[document.gpus.size()];
    GpuPlace place{affinity.pci,  affinity.nics, affinity.distance, affinity.nearest, unless_empty(gpu.model),
                   gpu.partition, gpu.numa_node, gpu.package};
    for (const Nic* nic : devices) place.distances[nic->name] = node::pci_distance(gpu, *nic);
    document.gpus.push_back(std::move(place));
  }
  return document;
}

std::string place_cell(std::optional<int> number) { return number ? std::to_string(*number) : ""; }

Table gpu_table(const AffinityDocument& document) {
  constexpr Align left = Align::left;
  Table table{
      .columns = {
          {"GPU", left}, {"PCI", left}, {"Partition"}, {"Model", left}, {"NUMA"}, {"Distance", left}, {"NICs", left}}};
  for (const GpuPlace& gpu : document.gpus) {
    table.rows.push_back({fmt::format("GPU{}", table.rows.size()), gpu.pci, place_cell(gpu.partition),
                          gpu.model.value_or(""), place_cell(gpu.numa_node),
                          std::string(gpu.distance ? name_of(*gpu.distance) : ""),
                          gpu.nics.empty() ? "none" : join(gpu.nics, ",")});
  }
  return table;
}

// NICs are the rows, since a node may have 32 of them and their names are long.
Table distance_matrix(const AffinityDocument& document) {
  constexpr std::array short_names{"SW", "HB", "NUMA", "PKG", "-"};
  Table table{.columns = {{"NIC", Align::left}, {"State", Align::left}, {"PCI", Align::left}, {"NUMA"}}};
  for (std::size_t i = 0; i < document.gpus.size(); ++i)
    table.columns.push_back({fmt::format("GPU{}", i), Align::left});
  for (const NicPlace& nic : document.nics) {
    auto& row = table.rows.emplace_back();
    row = {nic.name, nic.state == "unknown" ? "" : nic.state, nic.pci.value_or(""), place_cell(nic.numa_node)};
    for (const GpuPlace& gpu : document.gpus) {
      const bool its_own = std::count(gpu.nics.begin(), gpu.nics.end(), nic.name) > 0;
      row.push_back(fmt::format("{}{}", short_names.at(static_cast<std::size_t>(gpu.distances.at(nic.name))),
                                its_own ? "*" : ""));
    }
  }
  return table;
}

}  // namespace

ExitStatus affinity_command(const cli::Arguments& arguments) {
  cli::CommandLine line("rdma-probe affinity", "Shows the NICs nearest to each GPU in the PCIe tree.");
  MachineOptions options(line);
  line.parse(arguments);
  const node::Source source = options.source();
  node::NodeModel model = node::discover_node(source);
  node::require_readable(model);
  if (source.has_sysroot() && node::is_live(source.sysroot) && !model.gpus.empty()) place_as_nccl_does(model);
  const AffinityDocument document = affinity_document(model);
  if (options.json()) {
    fmt::print("{}", json_text(document));
    return ExitStatus::healthy;
  }
  document.gpus.empty() ? fmt::print("No GPUs.\n") : print_first_table(gpu_table(document));
  fmt::print("{}", table_text(distance_matrix(document)));
  if (!document.gpus.empty() && !document.nics.empty()) {
    fmt::print(
        "\nShared: SW a PCIe switch, HB a host bridge, NUMA a NUMA node, PKG a package, - nothing. * is the GPU's "
        "share.\n");
  }
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
