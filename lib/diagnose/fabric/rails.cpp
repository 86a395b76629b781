#include "fabric/steps.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace rdma_probe::fabric {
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

// The link type and rate.
using NicClass = std::pair<NicKind, double>;

struct RailDraft {
  const Nic* founder = nullptr;
  std::unordered_set<std::uint32_t> subnets;
  double fastest_gbps = 0;
  std::optional<PciDistance> nearest_gpu;
  bool direct = false;
  bool named_by_job = false;

  NicClass nic_class() const { return {founder->kind, fastest_gbps}; }
};

class RailBuilder {
 public:
  explicit RailBuilder(Fabric& fabric) : fabric_(fabric) {}

  // Where nodes share one subnet with one neighbour only, and another with a second, they form a ring with no switch.
  void place_direct_cables() {
    std::map<std::uint32_t, std::vector<PortId>> on_subnet;
    for (PortId id = 0; id < fabric_.ports.size(); ++id) {
      const Port& port = fabric_.ports[id];
      if (port.subnet != 0 && port.readiness == Readiness::ready) on_subnet[port.subnet].push_back(id);
    }
    std::erase_if(on_subnet, [&](const auto& entry) {
      return entry.second.size() != 2 || fabric_.node_of(entry.second[0]) == fabric_.node_of(entry.second[1]);
    });
    std::map<std::uint32_t, std::unordered_set<std::uint32_t>> neighbours;
    for (const auto& [subnet, ends] : on_subnet) {
      for (const int end : {0, 1}) neighbours[fabric_.node_of(ends[end])].insert(fabric_.node_of(ends[1 - end]));
    }
    for (const auto& [subnet, ends] : on_subnet) {
      if (neighbours[fabric_.node_of(ends[0])].size() < 2 || neighbours[fabric_.node_of(ends[1])].size() < 2) continue;
      drafts_.push_back({.founder = &fabric_.ports[ends[0]].nic(), .direct = true});
      for (const PortId id : ends) join_rail(id, drafts_.size() - 1);
    }
  }

  void place_ready_ports(std::uint32_t node) {
    std::vector<PortId> ports = in_pci_order(node, true);
    std::erase_if(ports, [&](PortId id) { return fabric_.ports[id].rail != no_rail; });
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
    return !rail.direct && nic.kind == rail.founder->kind &&
           (!likeness.position || same_position(nic, *rail.founder)) &&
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
    draft.named_by_job |= port.named_by_job;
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
    std::map<NicClass, double> total_gbps;
    double most_gbps = 0;
    for (const PortId id : ports) {
      const std::uint32_t rail = fabric.ports[id].rail;
      if (rail == no_rail) continue;
      rails.push_back(rail);
      most_gbps = std::max(most_gbps, total_gbps[drafts[rail].nic_class()] += drafts[rail].fastest_gbps);
    }
    // A class with far less bandwidth is no candidate, however near a GPU it sits.
    const auto rank = [&](std::uint32_t rail) {
      const RailDraft& draft = drafts[rail];
      if (!draft.nearest_gpu) return std::tuple(false, PciDistance::remote, 0.0);
      const double gbps = total_gbps[draft.nic_class()];
      return std::tuple(gbps * 2 < most_gbps, *draft.nearest_gpu, -gbps);
    };
    std::sort(rails.begin(), rails.end(), [&](std::uint32_t a, std::uint32_t b) { return rank(a) < rank(b); });
    for (const std::uint32_t rail : rails) {
      const RailDraft& draft = drafts[rail];
      const RailDraft& best = drafts[rails.front()];
      // The same card, as near, may be a rail that has trained low on every node.
      const bool twin = draft.founder->kind == best.founder->kind && draft.nearest_gpu == best.nearest_gpu &&
                        model_of(*draft.founder) != 0 && model_of(*draft.founder) == model_of(*best.founder);
      if (rank(rail) == rank(rails.front()) || twin || !draft.nearest_gpu || draft.named_by_job) kept[rail] = true;
    }
  }
  return kept;
}

void keep_rails(Fabric& fabric, const std::vector<RailDraft>& drafts, const std::vector<bool>& kept) {
  std::vector<std::uint32_t> renumbered(kept.size(), no_rail);
  for (std::size_t rail = 0; rail < kept.size(); ++rail) {
    if (!kept[rail]) continue;
    renumbered[rail] = fabric.rails.size();
    fabric.rails.push_back({.rate_gbps = drafts[rail].fastest_gbps, .direct = drafts[rail].direct});
  }
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    Port& port = fabric.ports[id];
    if (port.rail == no_rail) continue;
    port.rail = renumbered[port.rail];
    port.left_alone = port.rail == no_rail;
    if (port.live()) fabric.rails[port.rail].ports.push_back(id);
    if (port.readiness != Readiness::ready && !port.left_alone) ++fabric.rails[port.rail].unready_count;
  }
  const auto leaf = [&](PortId id) { return std::pair(fabric.leaf_of(id), id); };
  for (Rail& rail : fabric.rails) {
    std::sort(rail.ports.begin(), rail.ports.end(), [&](PortId a, PortId b) { return leaf(a) < leaf(b); });
    for (std::uint32_t place = 0; place < rail.ports.size(); ++place) fabric.ports[rail.ports[place]].place = place;
  }
}

// A job uses, on each node, the class of like NICs with the most bandwidth in all. A rail that most of its nodes do not
// have up, or that only one has, counts only where nothing else does.
void mark_needed_rails(Fabric& fabric) {
  const auto common = [&](const Rail& rail) {
    return rail.ports.size() >= rail.unready_count && rail.ports.size() + rail.unready_count > 1;
  };
  for (std::vector<PortId> ports : fabric.ports_of) {
    std::erase_if(ports, [&](PortId id) { return fabric.ports[id].rail == no_rail; });
    if (std::any_of(ports.begin(), ports.end(), [&](PortId id) { return common(fabric.rail_of(id)); })) {
      std::erase_if(ports, [&](PortId id) { return !common(fabric.rail_of(id)) && !fabric.named_by_user(); });
    }
    const auto class_of = [&](PortId id) {
      return std::pair(fabric.ports[id].nic().kind, fabric.rail_of(id).rate_gbps);
    };
    std::map<NicClass, double> total_gbps;
    double most_gbps = 0;
    for (const PortId id : ports) most_gbps = std::max(most_gbps, total_gbps[class_of(id)] += class_of(id).second);
    for (const PortId id : ports) {
      const double gbps = total_gbps[class_of(id)];
      fabric.rails[fabric.ports[id].rail].needed |=
          gbps == most_gbps || gbps == 0 || fabric.named_by_user() || fabric.ports[id].named_by_job;
    }
  }
}

}  // namespace

bool same_position(const Nic& left, const Nic& right) {
  return left.pci && right.pci && left.pci->address == right.pci->address && left.port == right.port;
}

void lay_out_rails(Fabric& fabric) {
  // The nodes with the most working ports lay the rails out.
  std::vector<std::pair<int, std::uint32_t>> order(fabric.nodes.size());
  for (std::uint32_t node = 0; node < order.size(); ++node) order[node].second = node;
  for (const Port& port : fabric.ports) order[port.ref.node].first -= port.readiness == Readiness::ready ? 1 : 0;
  std::sort(order.begin(), order.end());

  RailBuilder builder(fabric);
  builder.place_direct_cables();
  for (const auto& entry : order) builder.place_ready_ports(entry.second);
  for (const auto& entry : order) builder.fill_gaps(entry.second);
  const std::vector<RailDraft>& drafts = builder.drafts();
  keep_rails(fabric, drafts,
             fabric.named_by_user() ? std::vector<bool>(drafts.size(), true) : rails_near_gpus(fabric, drafts));
  mark_needed_rails(fabric);
}

}  // namespace rdma_probe::fabric
