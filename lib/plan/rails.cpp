#include "plan/rails.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>

#include "base/text.hpp"

namespace rdma_probe::plan {
namespace {

// What a port must share with a rail to join it, beside the link type.
struct Likeness {
  bool subnet = false;
  bool position = false;
  bool rate = false;
};
// Best first. Routed fabrics share no subnet, and mixed hardware may share nothing.
constexpr Likeness likenesses[] = {
    {.subnet = true, .position = true},
    {.subnet = true, .rate = true},
    {.subnet = true},
    {.position = true},
    {.rate = true},
    {},
};

struct RailDraft {
  const Nic* founder = nullptr;
  std::unordered_set<std::uint32_t> subnets;
  double fastest_gbps = 0;
  std::optional<PciDistance> nearest_gpu;
};

class RailBuilder {
 public:
  explicit RailBuilder(Fabric& fabric) : fabric_(fabric) {}

  void place_ready_ports(std::uint32_t node) {
    std::vector<PortId> ports = in_pci_order(node, true);
    std::vector<bool> taken(drafts_.size());
    for (const Likeness& likeness : likenesses) place(ports, likeness, taken);
    for (const PortId id : ports) {
      drafts_.push_back({&fabric_.ports[id].nic()});
      join_rail(id, drafts_.size() - 1);
    }
  }

  void fill_gaps(std::uint32_t node) {
    std::vector<PortId> ports = in_pci_order(node, false);
    if (ports.empty()) return;
    std::vector<bool> taken(drafts_.size());
    bool positions_agree = false;
    for (const PortId id : in_pci_order(node, true)) {
      const Port& port = fabric_.ports[id];
      taken[port.rail] = true;
      positions_agree |= same_position(port.nic(), *drafts_[port.rail].founder);
    }
    place(ports, {.position = true}, taken);
    place(ports, {.subnet = true}, taken);
    // On a machine laid out like the others, a port in another slot is a spare one.
    if (!positions_agree) place(ports, {}, taken);
  }

  const std::vector<RailDraft>& drafts() const { return drafts_; }

 private:
  std::vector<PortId> in_pci_order(std::uint32_t node, bool ready) const {
    std::vector<PortId> ports = fabric_.ports_of[node];
    std::erase_if(ports, [&](PortId id) { return (fabric_.ports[id].readiness == Readiness::ready) != ready; });
    const auto position = [&](PortId id) {
      const Nic& nic = fabric_.ports[id].nic();
      return std::pair(nic.pci ? std::string_view(nic.pci->address) : "", id);
    };
    std::sort(ports.begin(), ports.end(), [&](PortId a, PortId b) { return position(a) < position(b); });
    return ports;
  }

  static bool fits(const Port& port, const RailDraft& rail, const Likeness& likeness) {
    const Nic& nic = port.nic();
    return nic.kind == rail.founder->kind && (!likeness.position || same_position(nic, *rail.founder)) &&
           (!likeness.rate || nic.rate_gbps == rail.founder->rate_gbps) &&
           (!likeness.subnet || (port.subnet != 0 && rail.subnets.contains(port.subnet)));
  }

  // Removes from `ports` those that find a rail.
  void place(std::vector<PortId>& ports, const Likeness& likeness, std::vector<bool>& taken) {
    for (const PortId id : ports) {
      for (std::uint32_t rail = 0; rail < taken.size(); ++rail) {
        if (taken[rail] || !fits(fabric_.ports[id], drafts_[rail], likeness)) continue;
        taken[rail] = true;
        join_rail(id, rail);
        break;
      }
    }
    std::erase_if(ports, [&](PortId id) { return fabric_.ports[id].rail != no_rail; });
  }

  void join_rail(PortId id, std::uint32_t rail) {
    Port& port = fabric_.ports[id];
    RailDraft& draft = drafts_[rail];
    port.rail = rail;
    if (port.readiness != Readiness::ready) return;
    draft.subnets.insert(port.subnet);
    draft.fastest_gbps = std::max(draft.fastest_gbps, port.nic().rate_gbps.value_or(0));
    if (const auto distance = port.entry->gpu_distance) {
      draft.nearest_gpu = std::min(draft.nearest_gpu.value_or(*distance), *distance);
    }
  }

  Fabric& fabric_;
  std::vector<RailDraft> drafts_;
};

// Classes belong to rails, not to single NICs, so that one that trained at half its rate is still tested.
std::vector<bool> rails_near_gpus(const Fabric& fabric, const std::vector<RailDraft>& drafts) {
  std::vector<bool> kept(drafts.size());
  for (const std::vector<PortId>& ports : fabric.ports_of) {
    std::vector<std::uint32_t> rails;
    double fastest_gbps = 0;
    for (const PortId id : ports) {
      const std::uint32_t rail = fabric.ports[id].rail;
      if (rail == no_rail) continue;
      rails.push_back(rail);
      fastest_gbps = std::max(fastest_gbps, drafts[rail].fastest_gbps);
    }
    // A management port is no candidate, however near a GPU it sits.
    const auto rank = [&](std::uint32_t rail) {
      const RailDraft& draft = drafts[rail];
      if (!draft.nearest_gpu) return std::tuple(false, PciDistance::remote, 0.0);
      return std::tuple(draft.fastest_gbps * 2 < fastest_gbps, *draft.nearest_gpu, -draft.fastest_gbps);
    };
    std::sort(rails.begin(), rails.end(), [&](std::uint32_t a, std::uint32_t b) { return rank(a) < rank(b); });
    for (const std::uint32_t rail : rails) {
      if (rank(rail) == rank(rails.front()) || !drafts[rail].nearest_gpu) kept[rail] = true;
    }
  }
  return kept;
}

void keep_rails(Fabric& fabric, const std::vector<bool>& kept, Remarks& remarks) {
  std::vector<std::uint32_t> renumbered(kept.size(), no_rail);
  for (std::size_t rail = 0; rail < kept.size(); ++rail) {
    if (!kept[rail]) continue;
    renumbered[rail] = fabric.rails.size();
    fabric.rails.emplace_back();
  }
  std::set<std::string> left_alone;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    Port& port = fabric.ports[id];
    if (port.rail == no_rail) continue;
    port.rail = renumbered[port.rail];
    if (port.rail == no_rail) left_alone.insert(fabric.device_label(id));
    if (port.live()) fabric.rails[port.rail].push_back(id);
  }
  if (!left_alone.empty()) {
    remarks.note(fmt::format("Only the fastest NICs nearest the GPUs were tested; name {} with dev to test them too.",
                             join({left_alone.begin(), left_alone.end()}, ",")));
  }
  const auto leaf = [&](PortId id) { return std::pair(fabric.switches.leaf_of(fabric.node_of(id)), id); };
  for (std::vector<PortId>& rail : fabric.rails) {
    std::sort(rail.begin(), rail.end(), [&](PortId a, PortId b) { return leaf(a) < leaf(b); });
    for (std::uint32_t place = 0; place < rail.size(); ++place) fabric.ports[rail[place]].place = place;
  }
}

}  // namespace

bool same_position(const Nic& left, const Nic& right) {
  return left.pci && right.pci && left.pci->address == right.pci->address && left.port == right.port;
}

void propose_rails(Fabric& fabric, Remarks& remarks) {
  // The nodes with the most working ports lay the rails out.
  std::vector<std::pair<int, std::uint32_t>> order(fabric.nodes.size());
  for (std::uint32_t node = 0; node < order.size(); ++node) order[node].second = node;
  for (const Port& port : fabric.ports) order[port.ref.node].first -= port.readiness == Readiness::ready ? 1 : 0;
  std::sort(order.begin(), order.end());

  RailBuilder builder(fabric);
  for (const auto& entry : order) builder.place_ready_ports(entry.second);
  for (const auto& entry : order) builder.fill_gaps(entry.second);
  const std::vector<RailDraft>& drafts = builder.drafts();
  keep_rails(fabric, fabric.named_by_user() ? std::vector<bool>(drafts.size(), true) : rails_near_gpus(fabric, drafts),
             remarks);
}

}  // namespace rdma_probe::plan
