#include "options.hpp"

#include "base/text.hpp"
#include "command_line/command_line.hpp"

namespace rdma_probe::nodeconf {
namespace {

constexpr const char* nodeconf_description = R"(Describes this machine to Slurm. Lines go to stdout, doubts to stderr.

OUTPUT is one of:
  slurm.conf        the NodeName line
  gres.conf         a line for each GPU
  dynamic           the text for slurmd -Z --conf
  gpu-nic-topology  the topology file of the GPUDirect-TCPX daemon
  fold [FILE...]    many nodes' lines as host ranges: srun slurm-nodeconf slurm.conf | slurm-nodeconf fold
  topology.conf     the switches of the whole cluster, from --fabric-map
  topology.yaml     the same for Slurm 25.05 and later
)";

void add_line_options(cli::CommandLine& line, NodeconfRequest& request) {
  NodeOptions& node = request.node;
  line.flag("--include-gpu-types", node.gpu_types, "Give each GPU the Type that Slurm's autodetection would");
  line.flag("--include-hyperthreads", node.hyperthreads, "Count each thread as a CPU (the default)");
  line.flag(
      "--no-hyperthreads", [&node](bool on) { node.hyperthreads = !on; }, "Count each core as a CPU");
  line.flag("--no-gpus", request.no_gpus, "Leave the GPUs out");
  line.option(
      "--memory-reserve", [&node](const std::string& text) { node.reserve = parse_memory_reserve(text); },
      "PERCENT|SIZE", "Memory to keep out of RealMemory: 5% (the default), 8G, or a number of MiB");
  line.option("--hostname", request.hostname, "NAME", "The node's name, in place of the short host name");
  line.option("--address", request.address, "IP", "NodeAddr, in place of what the resolver gives for the name");
  line.option("--interface", request.interface, "NAME", "Take NodeAddr from this network interface");
  line.flag("--no-address", request.no_address, "Leave NodeAddr out, and look nothing up");
  line.option(
      "--slurm-version", [&node](const std::string& text) { node.rules.version = parse_slurm_version(text); }, "YY.MM",
      "The cluster's Slurm (default: " + node.rules.assumed_version().text() + ", which this was built with)");
  const auto take_parameters = [&node](const std::string& list) {
    for (const std::string& word : split(list, ",")) {
      if (node.rules.take_parameter(word)) continue;
      throw UsageError("unknown parameter '{}'; choose from l3cache_as_socket, numa_node_as_socket, allow_ecores",
                       word);
    }
  };
  line.option("--parameters", take_parameters, "LIST",
              "The cluster's SlurmdParameters: l3cache_as_socket, numa_node_as_socket, allow_ecores");
}

void take_output(const std::vector<std::string>& words, NodeconfRequest& request) {
  const auto names = enum_names(NodeconfOutput{});
  const std::string choices = join({names.begin(), names.end()}, ", ");
  if (words.empty() && request.check) return;
  if (words.empty()) throw UsageError("say what to print ({}), or give --check FILE", choices);
  request.output = enum_named<NodeconfOutput>(to_lower(words.front()));
  if (!request.output) throw UsageError("unknown output '{}'; choose from {}", words.front(), choices);
  request.files.assign(words.begin() + 1, words.end());
  if (!request.files.empty() && request.output != NodeconfOutput::fold) {
    throw UsageError("unexpected argument '{}'; only fold takes files", request.files.front());
  }
  if (request.check && request.output != NodeconfOutput::slurm_conf && request.output != NodeconfOutput::gres_conf) {
    throw UsageError("--check takes a slurm.conf or a gres.conf, and does not go with {}", words.front());
  }
}

void check_fabric_map(const NodeconfRequest& request) {
  const bool is_topology =
      request.output == NodeconfOutput::topology_conf || request.output == NodeconfOutput::topology_yaml;
  if (request.fabric_map && !is_topology) throw UsageError("--fabric-map goes with topology.conf or topology.yaml");
  if (!request.fabric_map && is_topology) {
    throw UsageError("a node cannot see the switches; give --fabric-map FILE, made with `ibnetdiscover > FILE`");
  }
}

}  // namespace

NodeconfRequest parse_nodeconf_request(const cli::Arguments& arguments) {
  NodeconfRequest request;
  std::vector<std::string> words;
  std::optional<std::string> xml;
  std::optional<std::string> sysroot;
  cli::CommandLine line("slurm-nodeconf", nodeconf_description);
  line.remaining("OUTPUT", words, "What to print");
  add_line_options(line, request);
  line.option("--check", request.check, "FILE",
              "Say what in this slurm.conf, or the gres.conf beside it, would drain the node");
  line.option("--fabric-map", request.fabric_map, "FILE",
              "The output of ibnetdiscover, or CSV with the columns node, device, switch, port");
  line.option("--xml", xml, "FILE", "Describe the machine in this file from hwloc's lstopo");
  line.option("--sysroot", sysroot, "DIR", "Read sys/ and proc/ under this folder");
  line.parse(arguments);
  take_output(words, request);
  check_fabric_map(request);
  if ((request.address ? 1 : 0) + (request.interface ? 1 : 0) + (request.no_address ? 1 : 0) > 1) {
    throw UsageError("give only one of --address, --interface and --no-address");
  }
  request.source = node::source_from_options(xml, sysroot);
  return request;
}

}  // namespace rdma_probe::nodeconf
