#include <map>
#include <set>

#include "judge/nccl.hpp"

namespace rdma_probe::judge {
namespace {

using Nodes = std::vector<std::uint32_t>;

class SetupReview {
 public:
  SetupReview(const fabric::Fabric& fabric, std::vector<Conclusion>& conclusions)
      : fabric_(fabric),
        conclusions_(conclusions),
        // A scan cannot know that the job uses NCCL, or that its container has the same settings.
        severity_(fabric.settings.mode == Mode::nccl ? Severity::fault : Severity::warning) {
    for (std::uint32_t node = 0; node < fabric.nodes.size(); ++node) {
      if (!fabric.nodes[node].absence) present_.push_back(node);
    }
  }

  void run() {
    name(severity_, Cause::bootstrap_unreachable, nodes_where([](const Inventory& node) {
           return node.bootstrap && !node.bootstrap->interface && !runs(node);
         }));
    name(Severity::untested, Cause::nccl_untested,
         nodes_where([](const Inventory& node) { return node.nccl && node.nccl->error; }), false);
    if (fabric_.single_node()) return;
    if (!nodes_where(has_failed_call).empty()) review_calls();
    review_versions();
    // Who asks for TCP has chosen sockets.
    name(fabric_.settings.transport == Transport::tcp ? Severity::warning : severity_, Cause::rdma_unused,
         nodes_where(leaves_rdma_unused));
    review_left_out_nics();
    review_gpudirect();
  }

 private:
  static bool runs(const Inventory& node) { return node.nccl && node.nccl->library && !node.nccl->error; }
  static bool uses_rdma(const Inventory& node) { return node.nccl && node.nccl->network && !node.nccl->uses_sockets(); }

  static bool has_failed_call(const Inventory& node) {
    return node.bootstrap &&
           std::ranges::any_of(node.bootstrap->calls, [](auto& call) { return call.error.has_value(); });
  }

  // Where the library runs its own word counts, since a container may have other settings than the host.
  static bool leaves_rdma_unused(const Inventory& node) {
    if (!node.nccl || !node.nccl->network) return node.rdma_turned_off_by && !runs(node);
    return node.nccl->uses_sockets() && std::any_of(node.nics.begin(), node.nics.end(), [](const InventoryNic& entry) {
             const Nic& nic = entry.nic;
             return nic.active() && !nic.management_only && (nic.is_rdma() || nic.is_slingshot());
           });
  }

  template <class Holds>
  Nodes nodes_where(const Holds& holds) const {
    Nodes found;
    std::copy_if(present_.begin(), present_.end(), std::back_inserter(found),
                 [&](std::uint32_t node) { return holds(fabric_.nodes[node]); });
    return found;
  }

  Conclusion& add(Severity severity, Part part, Cause cause, Nodes nodes) {
    Conclusion& added = conclusions_.emplace_back(Conclusion{severity, part, cause});
    added.node = nodes.front();
    added.nccl = NcclGrounds{std::move(nodes)};
    return added;
  }

  // What holds for every node is no node's fault, and no choice of nodes avoids it.
  void name(Severity severity, Cause cause, const Nodes& nodes, bool as_one_if_all = true) {
    if (as_one_if_all && nodes.size() > 1 && nodes.size() == present_.size())
      return void(add(severity, Part::fabric, cause, nodes));
    for (const std::uint32_t node : nodes) add(severity, Part::node, cause, {node});
  }

  // A node is named if nobody reaches it, or it reaches nobody, while one of those peers does better with others.
  void review_calls() {
    struct Call {
      std::array<std::uint32_t, 2> ends;  // the called node, and the caller
      bool failed;
    };
    std::vector<Call> calls;
    const NamedNics named(fabric_.run);
    std::vector<std::array<bool, 2>> succeeded(fabric_.nodes.size());
    for (const std::uint32_t node : present_) {
      if (!fabric_.nodes[node].bootstrap) continue;
      for (const BootstrapCall& call : fabric_.nodes[node].bootstrap->calls) {
        const auto called = named.node(call.node);
        if (!called || fabric_.nodes[*called].absence || !fabric_.nodes[*called].bootstrap) continue;
        calls.push_back({{*called, node}, call.error.has_value()});
        if (!call.error) succeeded[*called][0] = succeeded[node][1] = true;
      }
    }
    std::erase_if(calls, [](const Call& call) { return !call.failed; });
    std::set<std::uint32_t> bad;
    for (const std::size_t end : {0, 1}) {
      for (const Call& call : calls) {
        const std::array<bool, 2>& peer = succeeded[call.ends[1 - end]];
        if (!succeeded[call.ends[end]][end] && (peer[0] || peer[1])) bad.insert(call.ends[end]);
      }
      std::erase_if(calls, [&](const Call& call) { return bad.contains(call.ends[0]) || bad.contains(call.ends[1]); });
    }
    name(severity_, Cause::bootstrap_unreachable, {bad.begin(), bad.end()});
    std::set<std::uint32_t> others;
    for (const Call& call : calls) others.insert(call.ends.begin(), call.ends.end());
    if (!others.empty()) add(severity_, Part::fabric, Cause::bootstrap_unreachable, {others.begin(), others.end()});
  }

  // NCCL refuses ranks of another version.
  void review_versions() {
    std::map<std::optional<std::string>, Nodes> by_version;
    for (const std::uint32_t node : nodes_where(runs)) by_version[fabric_.nodes[node].nccl->version].push_back(node);
    const auto usual = std::max_element(by_version.begin(), by_version.end(),
                                        [](auto& a, auto& b) { return a.second.size() < b.second.size(); });
    for (const auto& [version, nodes] : by_version) {
      for (const std::uint32_t node : version != usual->first ? nodes : Nodes())
        add(Severity::untested, Part::node, Cause::differs, {node, usual->second.front()});
    }
  }

  // NCCL passes in silence over a port that it cannot open, or that its container lacks.
  void review_left_out_nics() {
    const auto lists = [this](PortId port) -> std::optional<bool> {
      const Inventory& node = fabric_.nodes[fabric_.node_of(port)];
      if (!uses_rdma(node) || node.nccl->nics.empty()) return std::nullopt;
      const Nic& nic = fabric_.ports[port].nic();
      return std::any_of(node.nccl->nics.begin(), node.nccl->nics.end(), [&](const std::string& listed) {
        return listed == fmt::format("{}:{}", nic.name, nic.port) ||
               listed == fmt::format("{}_dma:{}", nic.name, nic.port);
      });
    };
    for (const fabric::Rail& rail : fabric_.rails) {
      const auto peer =
          std::find_if(rail.ports.begin(), rail.ports.end(), [&](PortId id) { return lists(id) == true; });
      if (!rail.needed || peer == rail.ports.end()) continue;
      for (const PortId port : rail.ports) {
        if (lists(port) != false) continue;
        Conclusion& added = add(severity_, Part::nic, Cause::rdma_unused, {fabric_.node_of(port)});
        added.port = port;
        added.peer = *peer;
      }
    }
  }

  // Many machines do without it by design, so it is a fault only where the same GPU of a like node has it.
  void review_gpudirect() {
    const Nodes users = nodes_where(uses_rdma);
    if (users.empty()) return;
    const std::vector<std::uint32_t> layouts = gpu_layouts(fabric_.run);
    std::map<std::pair<std::uint32_t, std::size_t>, std::uint32_t> having;
    for (const std::uint32_t node : users) {
      const std::vector<NcclGpu>& gpus = fabric_.nodes[node].nccl->gpus;
      for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
        if (gpus[gpu].gpudirect == true) having.try_emplace({layouts[node], gpu}, node);
      }
    }
    Nodes by_design;
    for (const std::uint32_t node : users) {
      const NcclUse& use = *fabric_.nodes[node].nccl;
      auto peer = having.end();
      for (std::size_t gpu = 0; gpu < use.gpus.size() && peer == having.end(); ++gpu) {
        if (use.gpus[gpu].gpudirect == false) peer = having.find({layouts[node], gpu});
      }
      if (peer != having.end()) add(severity_, Part::node, Cause::no_gpudirect, {node, peer->second});
      if (peer == having.end() && use.gpudirect == false) by_design.push_back(node);
    }
    name(Severity::warning, Cause::no_gpudirect, by_design);
  }

  const fabric::Fabric& fabric_;
  std::vector<Conclusion>& conclusions_;
  Severity severity_;
  Nodes present_;
};

}  // namespace

std::vector<std::uint32_t> gpu_layouts(const RunRecord& run) {
  std::map<std::vector<std::pair<std::ptrdiff_t, std::uint32_t>>, std::uint32_t> numbers;
  std::vector<std::uint32_t> layouts;
  layouts.reserve(run.nodes.size());
  for (const Inventory& node : run.nodes) {
    const std::vector<InventoryGpu>& all = node.gpus.empty() ? node.amd_gpus : node.gpus;
    decltype(numbers)::key_type layout;
    for (std::size_t used = 0; node.nccl && used < node.nccl->gpus.size(); ++used) {
      const auto gpu = std::ranges::find(all, node.nccl->gpus[used].pci, &InventoryGpu::pci);
      layout.emplace_back(gpu - all.begin(), gpu != all.end() && gpu->function ? gpu->function->model_id() : 0);
    }
    layouts.push_back(numbers.try_emplace(std::move(layout), numbers.size()).first->second);
  }
  return layouts;
}

void review_nccl_setup(const fabric::Fabric& fabric, std::vector<Conclusion>& conclusions) {
  SetupReview(fabric, conclusions).run();
}

}  // namespace rdma_probe::judge
