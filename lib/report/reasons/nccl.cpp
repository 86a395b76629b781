// What the judge has concluded about the job's own NCCL.

#include <fmt/format.h>

#include <set>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string node_list(const fabric::Fabric& fabric, const std::vector<std::uint32_t>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const std::uint32_t node : nodes) names.push_back(fabric.nodes[node].name);
  return fold_hostlist(std::move(names));
}

std::string setting_text(const NcclSetting& setting) {
  return printable(fmt::format("{}={} from {}", setting.name, setting.value, setting.source));
}

void describe_bootstrap(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const Bootstrap& own = *fabric.nodes[conclusion.node].bootstrap;
  finding.interface = own.interface;
  if (!own.interface) {
    finding.reason = fmt::format("NCCL cannot start, since {} leaves it no interface that is up; correct that setting",
                                 own.setting ? setting_text(*own.setting) : "the node");
    return;
  }
  std::set<std::string_view> named;
  for (const std::uint32_t node : conclusion.nccl->nodes) named.insert(fabric.nodes[node].name);
  constexpr std::size_t most_examples = 3;
  for (const Inventory& caller : fabric.nodes) {
    for (const BootstrapCall& call : caller.bootstrap.value_or({}).calls) {
      if (call.error && (named.contains(caller.name) || named.contains(call.node)) &&
          finding.evidence.size() < most_examples)
        finding.evidence.push_back(fmt::format("{} called {}: {}", caller.name, call.node, *call.error));
    }
  }
  finding.reason = fmt::format(
      "NCCL would hang at its start, for which it takes {} ({}{}){}: {} over it; mend that network, or name another "
      "in NCCL_SOCKET_IFNAME",
      *own.interface, own.address, conclusion.part == Part::node ? "" : " on " + fabric.nodes[conclusion.node].name,
      own.setting ? " by " + setting_text(*own.setting) : "",
      conclusion.part == Part::node ? "the node and its peers cannot connect" : "the nodes cannot all connect");
}

void describe_unused_rdma(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const Inventory& node = fabric.nodes[conclusion.node];
  if (conclusion.part == Part::nic) {
    finding.device = fabric.ports[conclusion.port].nic().name;
    finding.port = fabric.ports[conclusion.port].nic().port;
    finding.reason = fmt::format(
        "NCCL left this NIC out, although it took its counterpart {}; check NCCL_IB_HCA there, and that the job's "
        "container has the device",
        fabric.label(conclusion.peer));
    finding.evidence.push_back(fmt::format("{}: NCCL found {}", node.name, join(node.nccl->nics, ",")));
    return;
  }
  const bool has_run = node.nccl && node.nccl->network;
  std::string cause = "give the job, or its container, the RDMA devices, their libraries and NCCL's network plugin";
  if (const auto& setting = node.rdma_turned_off_by) {
    cause = fmt::format("{} {}; correct that setting", setting_text(*setting),
                        setting->name == "NCCL_IB_HCA" ? "matches no active port" : "turns RDMA off");
  }
  finding.reason = fmt::format("NCCL {} over TCP sockets and {} the RDMA NICs idle: {}",
                               has_run ? "sends" : "would send", has_run ? "leaves" : "leave", cause);
  for (const std::string& remark : has_run ? node.nccl->remarks : std::vector<std::string>())
    finding.evidence.push_back(fmt::format("{}: NCCL says \"{}\"", node.name, remark));
}

std::string gpudirect_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const std::vector<NcclGpu>& gpus = fabric.nodes[conclusion.node].nccl->gpus;
  std::vector<std::string> lacking;
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    if (gpus[gpu].gpudirect == false) lacking.push_back(std::to_string(gpu));
  }
  const bool has_peer = conclusion.part == Part::node && conclusion.nccl->nodes.size() > 1;
  return fmt::format(
      "NCCL copies the data of {} through host memory{}; check nvidia-peermem or dmabuf, and NCCL_NET_GDR_LEVEL",
      lacking.size() == gpus.size() ? "every GPU" : "GPU " + join(lacking, ", "),
      has_peer ? fmt::format(", while {} has GPUDirect", fabric.nodes[conclusion.nccl->nodes.back()].name)
               : ", which may be by design");
}

void describe_version(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const NcclUse& own = *fabric.nodes[conclusion.node].nccl;
  const Inventory& usual = fabric.nodes[conclusion.nccl->nodes.back()];
  finding.setting = "nccl-version";
  std::tie(finding.value, finding.usual_value, finding.usual_nodes) =
      std::tie(own.version, usual.nccl->version, usual.name);
  finding.reason =
      fmt::format("its NCCL is {} ({}) where {} has {}, and ranks of two versions cannot meet; install one",
                  own.version.value_or(""), own.library.value_or(""), usual.name, usual.nccl->version.value_or(""));
}

// "all-reduce on GPU 3 of n[1-4] reached 12.10 GB/s, where like communicators reach 48.20".
std::string result_text(const Collective& collective, const NcclGrounds& grounds) {
  const std::string name = collective_label(collective);
  if (!collective.bus_gbytes_per_s) return fmt::format("{} failed: {}", name, collective.error.value_or(""));
  std::string reached = fmt::format("{} reached {} GB/s", name, figure_text(*collective.bus_gbytes_per_s));
  if (!grounds.baseline_gbytes_per_s) return reached;
  return fmt::format(
      "{}, where {} {}", reached,
      grounds.yardstick == Yardstick::peers ? "like communicators reach" : "the scanned NICs should give at least",
      figure_text(*grounds.baseline_gbytes_per_s));
}

std::string_view advice_on(const Collective& collective, const Conclusion& conclusion) {
  if (conclusion.cause == Cause::limited)
    return "the step has fewer cores than GPUs, so that is not judged; add --exclusive or --cpus-per-gpu";
  if (conclusion.cause == Cause::transient) return "it did well when it was run again";
  if (conclusion.severity != Severity::fault || !conclusion.nccl->located)
    return "no node or rail could be shown to be the cause";
  if (collective.scope == CollectiveScope::node) return "check the node's GPUs and the links between them";
  if (conclusion.part == Part::node || conclusion.part == Part::nic)
    return "it does so with any partner, and they do well without it; check its GPU's path to the NIC, and its NCCL "
           "settings";
  return "no choice of nodes does better, and the scan found the NICs good; check NCCL's settings and plugin, ACS and "
         "the IOMMU";
}

void describe_collective(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const NcclGrounds& grounds = *conclusion.nccl;
  const Collective& collective = fabric.run.collectives[*grounds.collective];
  finding.reason = fmt::format("{}{}; {}", result_text(collective, grounds),
                               grounds.on_every_rail ? ", and every other rail does the same" : "",
                               advice_on(collective, conclusion));
  const std::uint32_t example = finding.node ? conclusion.node : grounds.nodes.front();
  const std::vector<NcclGpu>& gpus = fabric.nodes[example].nccl->gpus;
  if (!collective.gpu || *collective.gpu >= gpus.size() || grounds.on_every_rail) return;
  const NcclGpu& gpu = gpus[*collective.gpu];
  if (conclusion.part == Part::rail && gpu.nics.size() == 1) finding.device = gpu.nics.front();
  finding.evidence.push_back(fmt::format("{}: GPU {} is {}{}", fabric.nodes[example].name, *collective.gpu, gpu.pci,
                                         gpu.nics.empty() ? "" : ", and sends on " + join(gpu.nics, ",")));
}

}  // namespace

Finding describe_nccl_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  Finding finding{kind_of(conclusion.part), conclusion.cause};
  const NcclGrounds& grounds = *conclusion.nccl;
  if (!is_shared(conclusion.part)) finding.node = fabric.nodes[conclusion.node].name;
  if (is_shared(conclusion.part) && !grounds.nodes.empty()) finding.nodes = node_list(fabric, grounds.nodes);
  finding.collective = grounds.collective;
  if (grounds.collective) {
    describe_collective(fabric, conclusion, finding);
  } else if (conclusion.cause == Cause::bootstrap_unreachable) {
    describe_bootstrap(fabric, conclusion, finding);
  } else if (conclusion.cause == Cause::rdma_unused) {
    describe_unused_rdma(fabric, conclusion, finding);
  } else if (conclusion.cause == Cause::no_gpudirect) {
    finding.reason = gpudirect_reason(fabric, conclusion);
  } else if (conclusion.cause == Cause::differs) {
    describe_version(fabric, conclusion, finding);
  } else {
    finding.reason = finding.node ? fabric.nodes[conclusion.node].nccl->error.value_or("")
                                  : "no collective of the whole job was completed";
  }
  return finding;
}

}  // namespace rdma_probe::report
