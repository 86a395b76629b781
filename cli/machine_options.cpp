#include "cli/machine_options.hpp"

#include "base/text.hpp"

namespace rdma_probe::commands {

MachineOptions::MachineOptions(cli::CommandLine& line) {
  line.flag("--json", json_, "Print JSON");
  line.option("--xml", xml_, "FILE", "Describe the machine in this file from hwloc's lstopo");
  line.option("--sysroot", sysroot_, "DIR", "Read sys/ and proc/ under this folder");
}

void MachineOptions::add_dev(cli::CommandLine& line, const std::string& help) {
  line.option(
      "--dev", [this](const std::string& list) { dev_ = dev_ ? *dev_ + "," + list : list; }, "LIST",
      help + ": NAME[:PORT], comma-separated; ^NAME leaves one out");
}

node::NodeModel MachineOptions::read_ports() const {
  const node::Source chosen = source();
  return chosen.xml ? node::discover_node(chosen) : node::discover_fabric(chosen.sysroot);
}

std::vector<Nic> MachineOptions::existing_ports(const node::NodeModel& model) const {
  node::PortSelection selection = select(model);
  if (selection.missing.empty()) return std::move(selection.ports);
  std::vector<std::string> names;
  for (const auto* nics : {&model.nics, &model.interfaces}) {
    for (const Nic& nic : *nics) names.push_back(node::port_name(nic));
  }
  throw UsageError("this machine has no device '{}'; it has {}", selection.missing.front(),
                   names.empty() ? "none" : join(names, ", "));
}

void print_first_table(const Table& table) {
  const std::string text = table_text(table);
  fmt::print("{}", text.substr(text.empty() ? 0 : 1));
}

void print_note(const std::string& text) { fmt::print(stderr, "rdma-probe: note: {}\n", printable(text)); }

}  // namespace rdma_probe::commands
