#pragma once

#include <optional>
#include <string>

#include "base/table.hpp"
#include "cli/commands.hpp"
#include "node/discovery.hpp"
#include "node/selection.hpp"

namespace rdma_probe::commands {

// The options of every command that reads the machine.
class MachineOptions {
 public:
  explicit MachineOptions(cli::CommandLine& line);
  void add_dev(cli::CommandLine& line, const std::string& help);

  bool json() const { return json_; }
  node::Source source() const { return node::source_from_options(xml_, sysroot_); }
  // Enough for questions about ports, which need no hwloc unless there is an XML file.
  node::NodeModel read_ports() const;
  node::PortSelection select(const node::NodeModel& model) const {
    return node::select_ports(model, dev_.value_or(""));
  }
  node::PortSelection select_fabric(const node::NodeModel& model) const {
    return node::select_fabric_ports(model, dev_.value_or(""));
  }
  // Throws UsageError, with the choices, when --dev names something that is not there.
  std::vector<Nic> existing_ports(const node::NodeModel& model) const;

 private:
  bool json_ = false;
  std::optional<std::string> xml_;
  std::optional<std::string> sysroot_;
  std::optional<std::string> dev_;
};

// A table as the first thing on the screen, without the empty line before it.
void print_first_table(const Table& table);
void print_note(const std::string& text);

}  // namespace rdma_probe::commands
