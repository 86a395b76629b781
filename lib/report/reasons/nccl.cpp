// What the judge has concluded about the job's own NCCL.

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string setting_text(const NcclSetting& setting) {
  return printable(fmt::format("{}={} from {}", setting.name, setting.value, setting.source));
}

Words bootstrap_words(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const Bootstrap& own = *fabric.nodes[conclusion.node].bootstrap;
  finding.interface = own.interface;
  if (!own.interface) {
    return {
        "NCCL cannot start.",
        {fmt::format("{} leaves it no interface that is up.", own.setting ? setting_text(*own.setting) : "The node")},
        own.setting ? "Correct that setting." : "Bring an interface up."};
  }
  std::set<std::string_view> named;
  for (const std::uint32_t node : conclusion.nccl->nodes) named.insert(fabric.nodes[node].name);
  constexpr std::size_t most_examples = 3;
  for (const Inventory& caller : fabric.nodes) {
    for (const BootstrapCall& call : caller.bootstrap.value_or({}).calls) {
      if (call.error && (named.contains(caller.name) || named.contains(call.node)) &&
          finding.evidence.size() < most_examples)
        finding.evidence.push_back(fmt::format("{} called {}: {}.", caller.name, call.node, *call.error));
    }
  }
  const bool of_node = conclusion.part == Part::node;
  return {"NCCL would hang at its start.",
          {fmt::format("It takes {} ({}{}){}.", *own.interface, own.address,
                       of_node ? "" : " on " + fabric.nodes[conclusion.node].name,
                       own.setting ? " by " + setting_text(*own.setting) : ""),
           of_node ? "The node and its peers cannot connect over it." : "The nodes cannot all connect over it."},
          "Mend that network, or name another in NCCL_SOCKET_IFNAME."};
}

Words unused_rdma_words(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const Inventory& node = fabric.nodes[conclusion.node];
  if (conclusion.part == Part::nic) {
    finding.device = fabric.ports[conclusion.port].nic().name;
    finding.port = fabric.ports[conclusion.port].nic().port;
    finding.evidence.push_back(fmt::format("{}: NCCL found {}.", node.name, join(node.nccl->nics, ",")));
    return {"NCCL left this NIC out.",
            {fmt::format("It took the similar NIC {}.", fabric.label(conclusion.peer))},
            "Check NCCL_IB_HCA on the node, and that the job's container has the device."};
  }
  const bool has_run = node.nccl && node.nccl->network;
  for (const std::string& remark : has_run ? node.nccl->remarks : std::vector<std::string>())
    finding.evidence.push_back(fmt::format("{}: NCCL says \"{}\".", node.name, remark));
  const std::string problem = fmt::format("NCCL {} over TCP sockets and {} the RDMA NICs idle.",
                                          has_run ? "sends" : "would send", has_run ? "leaves" : "leave");
  const auto& setting = node.rdma_turned_off_by;
  if (!setting)
    return {
        problem, {}, "Give the job, or its container, the RDMA devices, their libraries and NCCL's network plugin."};
  return {problem,
          {fmt::format("{} {}.", setting_text(*setting),
                       setting->name == "NCCL_IB_HCA" ? "matches no active port" : "turns RDMA off")},
          "Correct that setting."};
}

Words gpudirect_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const std::vector<NcclGpu>& gpus = fabric.nodes[conclusion.node].nccl->gpus;
  std::vector<std::string> lacking;
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    if (gpus[gpu].gpudirect == false) lacking.push_back(std::to_string(gpu));
  }
  const bool has_similar = conclusion.part == Part::node && conclusion.nccl->nodes.size() > 1;
  return {
      fmt::format("NCCL copies the data of {} through host memory.",
                  lacking.size() == gpus.size() ? "every GPU" : "GPU " + join(lacking, ", ")),
      {has_similar ? fmt::format("The similar node {} has GPUDirect.", fabric.nodes[conclusion.nccl->nodes.back()].name)
                   : "That may be by design."},
      "Check nvidia-peermem or dmabuf, and NCCL_NET_GDR_LEVEL."};
}

Words version_words(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const NcclUse& own = *fabric.nodes[conclusion.node].nccl;
  const Inventory& usual = fabric.nodes[conclusion.nccl->nodes.back()];
  finding.setting = "nccl-version";
  std::tie(finding.value, finding.usual_value, finding.usual_nodes) =
      std::tie(own.version, usual.nccl->version, usual.name);
  return {"It has another version of NCCL, and ranks of two versions cannot meet.",
          {fmt::format("It has {} ({}), and {} has {}.", own.version.value_or(""), own.library.value_or(""), usual.name,
                       usual.nccl->version.value_or(""))},
          "Install one version on all nodes."};
}

Words collective_result_words(const Collective& collective, const Conclusion& conclusion) {
  const NcclGrounds& grounds = *conclusion.nccl;
  const std::string name = collective_label(collective);
  if (!collective.bus_gbytes_per_s) {
    const Message error(collective.error.value_or(""));
    return {fmt::format("The {} failed.", name), {error.as_ground(), error.advice.value_or("")}};
  }
  std::string reached = fmt::format("It reached {} GB/s", figure_text(*collective.bus_gbytes_per_s));
  if (grounds.baseline_gbytes_per_s) {
    const std::string baseline = figure_text(*grounds.baseline_gbytes_per_s);
    reached += grounds.yardstick == Yardstick::peers
                   ? fmt::format(", against {} GB/s for similar communicators", baseline)
                   : fmt::format(", and the scanned NICs should give at least {} GB/s", baseline);
  }
  return {fmt::format("The {} {} too slow.", name, conclusion.cause == Cause::transient ? "was once" : "is"),
          {reached + "."}};
}

// What places the fault, and then the next step.
std::pair<const char*, const char*> advice_on(const Collective& collective, const Conclusion& conclusion) {
  if (conclusion.cause == Cause::limited)
    return {"The step has fewer cores than GPUs, so that is not judged.", "Add --exclusive or --cpus-per-gpu."};
  if (conclusion.cause == Cause::transient)
    return {"It did well when it was run again.", "Soak the nodes if this warning returns."};
  if (conclusion.severity != Severity::fault || !conclusion.nccl->located)
    return {"No node or rail could be shown to be the cause.", "Run it again on idle nodes, and with more of them."};
  if (collective.scope == CollectiveScope::node) return {"", "Check the node's GPUs and the links between them."};
  if (conclusion.part == Part::node || conclusion.part == Part::nic) {
    return {"That is so with any peer of this node, and its peers do well without it.",
            "Check its GPU's path to the NIC, and its NCCL settings."};
  }
  return {"No choice of nodes does better, and the scan found the NICs good.",
          "Check NCCL's settings and plugin, ACS and the IOMMU."};
}

Words collective_words(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  const NcclGrounds& grounds = *conclusion.nccl;
  const Collective& collective = fabric.run.collectives[*grounds.collective];
  Words words = collective_result_words(collective, conclusion);
  if (grounds.on_every_rail) words.grounds.emplace_back("Every other rail does the same.");
  std::tie(words.grounds.emplace_back(), words.next_step) = advice_on(collective, conclusion);
  const std::uint32_t example = finding.node ? conclusion.node : grounds.nodes.front();
  const std::vector<NcclGpu>& gpus = fabric.nodes[example].nccl->gpus;
  if (!collective.gpu || *collective.gpu >= gpus.size() || grounds.on_every_rail) return words;
  const NcclGpu& gpu = gpus[*collective.gpu];
  if (conclusion.part == Part::rail && gpu.nics.size() == 1) finding.device = gpu.nics.front();
  finding.evidence.push_back(fmt::format("{}: GPU {} is {}{}.", fabric.nodes[example].name, *collective.gpu, gpu.pci,
                                         gpu.nics.empty() ? "" : ", and sends on " + join(gpu.nics, ",")));
  return words;
}

// It also fills in the finding's fields that only one cause has.
Words nccl_words(const fabric::Fabric& fabric, const Conclusion& conclusion, Finding& finding) {
  if (conclusion.nccl->collective) return collective_words(fabric, conclusion, finding);
  if (conclusion.cause == Cause::bootstrap_unreachable) return bootstrap_words(fabric, conclusion, finding);
  if (conclusion.cause == Cause::rdma_unused) return unused_rdma_words(fabric, conclusion, finding);
  if (conclusion.cause == Cause::no_gpudirect) return gpudirect_words(fabric, conclusion);
  if (conclusion.cause == Cause::differs) return version_words(fabric, conclusion, finding);
  if (!finding.node)
    return {"No collective of the whole job was completed.", {}, "Mend what else this report names, and run it again."};
  const Message error(fabric.nodes[conclusion.node].nccl->error.value_or(""));
  return {"NCCL could not be tested on it.",
          {error.as_ground()},
          error.advice.value_or("Check its GPUs with `nvidia-smi` or `rocm-smi`, and read its kernel's log.")};
}

}  // namespace

Finding describe_nccl_conclusion(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  Finding finding{kind_of(conclusion.part), conclusion.cause};
  const NcclGrounds& grounds = *conclusion.nccl;
  if (!is_shared(conclusion.part)) finding.node = fabric.nodes[conclusion.node].name;
  if (is_shared(conclusion.part) && !grounds.nodes.empty()) finding.nodes = host_list_of(fabric, grounds.nodes);
  finding.collective = grounds.collective;
  nccl_words(fabric, conclusion, finding).enter_in(finding);
  return finding;
}

}  // namespace rdma_probe::report
