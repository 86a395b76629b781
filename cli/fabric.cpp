#include <fmt/ranges.h>

#include "base/hostlist.hpp"
#include "base/json_writer.hpp"
#include "cli/commands.hpp"
#include "report/fabric_document.hpp"

namespace rdma_probe::commands {
namespace {

// Neighbouring nodes with the same finding share a line.
void print_findings(const std::vector<report::CablingFinding>& findings) {
  for (auto first = findings.begin(), end = first; first != findings.end(); first = end) {
    std::vector<std::string> subjects;
    do {
      subjects.push_back(end->node.value_or(end->switch_name.value_or("")));
    } while (++end != findings.end() && first->node && end->reason == first->reason &&
             end->next_step == first->next_step);
    fmt::print("{:<16} {}: {} {}\n", first->code, fold_hostlist(subjects), first->reason, first->next_step);
  }
}

void print_fabric(const report::FabricDocument& document) {
  const std::vector<int>& tiers = document.switches_in_tier;
  fmt::print("Switches: {}{}. Named hosts: {}. Cables: {} to hosts, {} between switches.\n", document.switches,
             tiers.size() > 1 ? fmt::format(" ({}, from the leaves up)", fmt::join(tiers, " + ")) : "", document.hosts,
             document.host_links, document.switch_links);
  print_findings(document.findings);
  for (const std::string& note : document.notes) fmt::print("note: {}\n", note);
  const std::size_t count = document.findings.size();
  if (count == 0) fmt::print("No cabling fault was found.\n");
  if (count > 0) fmt::print("{} cabling {} found.\n", count, count == 1 ? "fault was" : "faults were");
}

}  // namespace

ExitStatus fabric_command(const cli::Arguments& arguments) {
  std::string file;
  bool json = false;
  cli::CommandLine line("rdma-probe fabric",
                        "Finds swapped cables, missing uplinks and NICs, and links that trained low, by comparing each "
                        "part of a saved fabric map with similar parts. It sends no traffic.");
  line.required("FILE", file,
                "The output of ibnetdiscover, also with --ports, or CSV with the columns node, device, switch, port");
  line.flag("--json", json, "Print JSON");
  line.parse(arguments);
  const cabling::Wiring wiring = cabling::read_wiring(file);
  const report::FabricDocument document = report::describe_fabric(wiring, cabling::audit_wiring(wiring));
  if (json) {
    fmt::print("{}", json_text(document));
  } else {
    print_fabric(document);
  }
  return document.findings.empty() ? ExitStatus::healthy : ExitStatus::fault;
}

}  // namespace rdma_probe::commands
