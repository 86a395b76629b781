#include <map>
#include <set>

#include "judge/steps.hpp"

namespace rdma_probe::judge {
namespace {

using fabric::SwitchId;
using Indexes = std::vector<std::size_t>;  // of conclusions

// Fewer bad NICs under one leaf may well be chance.
constexpr std::size_t fewest_nics_of_a_leaf = 4;

// The NICs under a leaf, or the links through a switch's uplinks, on one rail.
struct Exposure {
  std::size_t total = 0;
  Indexes poor;
};
using ExposureByRail = std::map<std::uint32_t, Exposure>;

class LargerParts {
 public:
  explicit LargerParts(Draft& draft)
      : draft_(draft), fabric_(draft.fabric), all_(draft.diagnosis.conclusions), replaced_(all_.size()) {}

  void name() {
    if (fabric_.switches.size() > 2) {
      name_leaves();
      name_uplinks();
    }
    name_nodes();
    name_fabric();
    for (std::size_t index = 0; index < all_.size(); ++index) {
      if (!replaced_[index]) named_.push_back(std::move(all_[index]));
    }
    all_ = std::move(named_);
    // What a switch accounts for needs no more retests.
    for (Questions& questions : draft_.diagnosis.questions) {
      std::erase_if(questions.suspects,
                    [&](const auto& suspect) { return settled_.contains(port_key(port_of(suspect.half))); });
      std::erase_if(questions.links, [&](const Flow& flow) {
        return settled_.contains(Link{port_of(flow.from), port_of(flow.to)}.key());
      });
    }
  }

 private:
  static std::uint64_t port_key(PortId port) { return Link{port, port}.key(); }
  bool confirmed(std::size_t index) const { return all_[index].severity == Severity::fault; }
  std::size_t count_confirmed(const Indexes& indexes) const {
    return std::count_if(indexes.begin(), indexes.end(), [&](std::size_t index) { return confirmed(index); });
  }
  bool fail_alike(const Indexes& indexes) const {
    const Conclusion& first = all_[indexes.front()];
    return std::all_of(indexes.begin(), indexes.end(), [&](std::size_t index) {
      const Conclusion& each = all_[index];
      return each.cause == first.cause &&
             (!each.shortfall || !first.shortfall || each.shortfall->is_like(*first.shortfall));
    });
  }
  template <class Holds>
  Indexes select(const Holds& holds) const {
    Indexes found;
    for (std::size_t index = 0; index < all_.size(); ++index) {
      if (!replaced_[index] && all_[index].port != no_port && holds(all_[index])) found.push_back(index);
    }
    return found;
  }

  Conclusion& replace(const Indexes& indexes, Part part) {
    Conclusion whole =
        all_[*std::find_if(indexes.begin(), indexes.end(), [&](auto index) { return confirmed(index); })];
    whole.part = part;
    whole.members.clear();
    for (const std::size_t index : indexes) {
      const Conclusion& each = all_[index];
      replaced_[index] = true;
      if (part != Part::node && part != Part::fabric)
        settled_.insert(each.part == Part::link ? Link{each.port, each.peer}.key() : port_key(each.port));
      whole.members.push_back(each.port);
      if (each.direction != whole.direction || part != Part::node) whole.direction.reset();
      if (fabric_.needed(each.port) && !fabric_.needed(whole.port) && confirmed(index)) whole.port = each.port;
      if (part == Part::leaf) draft_.diagnosis.statuses[each.port] = NicStatus::unknown;
    }
    return named_.emplace_back(std::move(whole));
  }

  void name_leaves() {
    const Indexes poor = select([&](const Conclusion& each) {
      const bool far_short =
          each.shortfall && each.shortfall->score <= draft_.evidence.policy.slow_link_share * each.shortfall->expected;
      return each.part == Part::nic &&
             (each.severity == Severity::fault || each.failed_retests > 0 || (each.peer_good && far_short));
    });
    if (count_confirmed(poor) < 2) return;
    std::vector<ExposureByRail> leaves(fabric_.switches.size());
    const auto exposure = [&](PortId port) -> Exposure& {
      return leaves[fabric_.leaf_of(port)][fabric_.ports[port].rail];
    };
    for (PortId port = 0; port < fabric_.ports.size(); ++port) {
      if (fabric_.ports[port].rail != fabric::no_rail && !draft_.unused[port]) ++exposure(port).total;
    }
    for (const std::size_t index : poor) exposure(all_[index].port).poor.push_back(index);
    for (SwitchId leaf = 1; leaf < leaves.size(); ++leaf) {
      const auto all_poor = [](const auto& rail) { return rail.second.poor.size() == rail.second.total; };
      const bool every_rail = std::all_of(leaves[leaf].begin(), leaves[leaf].end(), all_poor);
      Indexes under;
      for (const auto& rail : leaves[leaf]) {
        if (!all_poor(rail) || rail.second.total < (every_rail ? 2 : fewest_nics_of_a_leaf)) continue;
        under.insert(under.end(), rail.second.poor.begin(), rail.second.poor.end());
      }
      if (under.size() >= fewest_nics_of_a_leaf && count_confirmed(under) >= 2)
        replace(under, Part::leaf).switches = {leaf};
    }
  }

  // The poor links through a switch that are still unexplained, on the rails where most links through it are poor.
  Indexes poor_links(const ExposureByRail& rails) const {
    Indexes found;
    for (const auto& rail : rails) {
      Indexes open = rail.second.poor;
      std::erase_if(open, [&](std::size_t index) { return replaced_[index]; });
      const double needed = draft_.evidence.policy.switch_share * static_cast<double>(rail.second.total);
      if (static_cast<double>(open.size()) >= needed) found.insert(found.end(), open.begin(), open.end());
    }
    return count_confirmed(found) >= 2 ? found : Indexes{};
  }

  void name_uplinks() {
    const Indexes poor = select([&](const Conclusion& each) {
      return each.part == Part::link && (each.cause == Cause::shortfall || each.cause == Cause::unconfirmed) &&
             fabric_.leaf_of(each.port) != fabric_.leaf_of(each.peer);
    });
    if (count_confirmed(poor) < 2) return;
    std::vector<ExposureByRail> crossings(fabric_.switches.size());
    std::size_t far_links = 0;
    for (const LinkRecord& record : draft_.flows.links()) {
      const Link& link = record.link;
      if (!record.planned || !draft_.good(link.server) || !draft_.good(link.client)) continue;
      const std::vector<SwitchId> uplinks = fabric_.uplinks_of(link);
      far_links += uplinks.empty() ? 0 : 1;
      for (const SwitchId id : uplinks) ++crossings[id][fabric_.ports[link.server].rail].total;
    }
    for (const std::size_t index : poor) {
      for (const SwitchId id : fabric_.uplinks_of({all_[index].port, all_[index].peer})) {
        crossings[id][fabric_.ports[all_[index].port].rail].poor.push_back(index);
      }
    }
    if (poor.size() >= far_links) return name_top_switch(poor);
    while (name_most_shared(crossings)) continue;
  }

  // Where every link between switches is poor, none stands out. If they are only slow, the fabric may be built so.
  void name_top_switch(const Indexes& poor) {
    Conclusion& whole = replace(poor, Part::core);
    const SwitchId below = fabric_.uplinks_of({all_[poor.front()].port, all_[poor.front()].peer}).back();
    whole.switches = {fabric_.switches.parent(below).value_or(below)};
    const bool only_slow = std::all_of(poor.begin(), poor.end(), [&](std::size_t index) {
      const Shortfall shortfall = all_[index].shortfall.value_or(Shortfall{});
      return shortfall.metric == Metric::bandwidth && shortfall.score > 0 && shortfall.yardstick == Yardstick::peers;
    });
    if (only_slow) whole.severity = Severity::warning;
  }

  bool name_most_shared(const std::vector<ExposureByRail>& crossings) {
    Indexes most;
    std::vector<SwitchId> sharing;
    for (SwitchId id = 1; id < crossings.size(); ++id) {
      Indexes poor = poor_links(crossings[id]);
      if (poor.size() > most.size()) {
        most = std::move(poor);
        sharing = {id};
      } else if (!poor.empty() && poor == most) {
        sharing.push_back(id);
      }
    }
    if (!most.empty()) replace(most, Part::uplinks).switches = sharing;
    return !most.empty();
  }

  void name_nodes() {
    std::map<std::uint32_t, Indexes> by_node;
    const auto is_bad_nic = [&](const Conclusion& each) {
      return each.part == Part::nic && each.severity == Severity::fault && fabric_.needed(each.port);
    };
    for (const std::size_t index : select(is_bad_nic)) by_node[fabric_.node_of(all_[index].port)].push_back(index);
    for (const auto& [node, bad_nics] : by_node) {
      const std::vector<PortId>& ports = fabric_.ports_of[node];
      const auto in_use = static_cast<std::size_t>(std::count_if(
          ports.begin(), ports.end(), [&](PortId id) { return fabric_.needed(id) && !draft_.unused[id]; }));
      if (in_use >= 2 && bad_nics.size() >= in_use && fail_alike(bad_nics)) replace(bad_nics, Part::node);
    }
  }

  // Every rail fails alike. Between two nodes a rail is one link, which shows this only by missing the line rate.
  void name_fabric() {
    const Indexes rails = select([&](const Conclusion& each) {
      if (each.severity != Severity::fault || !each.shortfall || !fabric_.needed(each.port)) return false;
      return each.part == Part::rail || (each.part == Part::link && fabric_.nodes.size() == 2 &&
                                         each.shortfall->yardstick == Yardstick::line_rate);
    });
    const auto needed = static_cast<std::size_t>(
        std::count_if(fabric_.rails.begin(), fabric_.rails.end(), [](const auto& rail) { return rail.needed; }));
    if (rails.empty() || rails.size() < needed || !fail_alike(rails)) return;
    if (rails.size() > 1 || all_[rails.front()].part == Part::rail) replace(rails, Part::fabric);
  }

  Draft& draft_;
  const Fabric& fabric_;
  std::vector<Conclusion>& all_;
  std::vector<bool> replaced_;
  std::vector<Conclusion> named_;
  std::set<std::uint64_t> settled_;
};

}  // namespace

void name_larger_parts(Draft& draft) { LargerParts(draft).name(); }

}  // namespace rdma_probe::judge
