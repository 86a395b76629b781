#include "scenario.hpp"

#include <cmath>
#include <set>

namespace rdma_probe::plan {
namespace {

class Draws {
 public:
  explicit Draws(std::uint32_t seed) : random_(seed) {}

  std::uint32_t below(std::size_t count) { return static_cast<std::uint32_t>(random_() % count); }
  double between(double low, double high) { return low + (high - low) * below(1001) / 1000; }
  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937 random_;
};

void draw_fabric(Draws& draws, Stage stage, Scenario& scenario) {
  const bool lab = stage == Stage::lab;
  scenario.layout = draws.one_of({Layout::flat, Layout::rails, Layout::leaf_spine, Layout::leaf_spine,
                                  lab ? Layout::leaf_spine : Layout::fat_tree});
  // Each doubling is as likely as any other.
  scenario.nodes = static_cast<std::uint32_t>(std::lround(std::exp2(draws.between(1, 10))));
  if (lab) scenario.nodes = draws.one_of({2, 3, 5, 8, 10, 12, 13, 15, 16, 16, 16, 16});
  scenario.rails = lab ? 2 : scenario.nodes > 128 ? draws.one_of({1, 2}) : draws.one_of({1, 2, 4, 8});
  scenario.tcp = lab || (scenario.layout != Layout::fat_tree && draws.below(3) == 0);
  scenario.brief_measurements = !scenario.tcp && draws.below(2) == 0;
  if (scenario.layout == Layout::flat || scenario.layout == Layout::rails) return;
  scenario.nodes_per_leaf = lab ? draws.one_of({2, 4, 4, 4}) : draws.one_of({1, 2, 4, 8, 16, 32});
  while (scenario.leaves() > 64) scenario.nodes_per_leaf *= 2;
  if (scenario.layout == Layout::leaf_spine) scenario.spines = lab ? 4 : draws.one_of({2, 4, 8, 16});
  scenario.mapped = draws.below(2) == 0;
}

Place draw_place(Draws& draws, const Scenario& scenario) {
  std::vector<Place> places(10, Place::nic);
  places.insert(places.end(), {Place::node, Place::node, Place::link, Place::link, Place::link});
  if (draws.below(2) == 0) places.push_back(Place::rail);
  const bool has_leaves = scenario.leaves() > 1 && (scenario.mapped || scenario.spines > 0);
  if (has_leaves) places.insert(places.end(), {Place::leaf, Place::uplinks, Place::leaf_pair});
  if (has_leaves && scenario.spines > 0) places.insert(places.end(), 9, Place::cable), places.push_back(Place::spine);
  return places[draws.below(places.size())];
}

Fault draw_fault(Draws& draws, Stage stage, const Scenario& scenario) {
  const bool lab = stage == Stage::lab;
  Fault fault{.place = draw_place(draws, scenario), .rail = draws.below(scenario.rails)};
  const bool at_a_leaf = fault.place > Place::link && fault.place != Place::rail;
  const std::uint32_t count = at_a_leaf ? scenario.leaves() : scenario.nodes;
  if (lab && at_a_leaf) fault.rail = 0;
  fault.at = draws.below(count);
  if (fault.place == Place::link) fault.other = (fault.at + draws.one_of({1U, 1U, count / 2})) % count;
  if (fault.place == Place::leaf_pair) fault.other = (fault.at + 1 + draws.below(count - 1)) % count;
  if (fault.place == Place::cable || fault.place == Place::spine) fault.other = draws.below(scenario.spines);
  if (fault.place == Place::nic)
    fault.harm = draws.one_of(
        {Harm::dead, Harm::dead, Harm::slow, Harm::slow, Harm::slow, Harm::lossy, lab ? Harm::slow : Harm::late});
  if (fault.place == Place::node || (fault.place == Place::link && !lab))
    fault.harm = draws.one_of({Harm::dead, Harm::slow});
  if (fault.place == Place::cable)
    fault.harm =
        draws.one_of({Harm::dead, Harm::dead, Harm::slow, Harm::slow, Harm::lossy, Harm::lossy, Harm::small_mtu});
  if (fault.harm == Harm::slow) {
    fault.direction = draws.one_of({Direction::send, Direction::receive, Direction::both});
    fault.size = draws.between(0.1, fault.place == Place::cable ? 0.3 : 0.5);
  }
  if (fault.harm == Harm::lossy) fault.size = draws.between(fault.place == Place::cable ? 0.02 : 0.05, 0.08);
  return fault;
}

void harm_nic(const Fault& fault, NicTruth& truth) {
  truth.dead |= fault.harm == Harm::dead;
  if (fault.harm == Harm::lossy) truth.send_loss = fault.size;
  if (fault.harm == Harm::late) truth.delay_us = 300;
  if (fault.harm != Harm::slow) return;
  if (fault.direction != Direction::receive) truth.send_share = fault.size;
  if (fault.direction != Direction::send) truth.receive_share = fault.size;
}

void plant(const Scenario& scenario, const Fault& fault, SimulatedFabric& fabric) {
  fabric.for_each_nic([&](InventoryNic&, NicRef nic) {
    const bool on_rail = nic.nic == fault.rail;
    if (fault.place == Place::node   ? nic.node == fault.at
        : fault.place == Place::nic  ? on_rail && nic.node == fault.at
        : fault.place == Place::leaf ? on_rail && scenario.leaf_of(nic.node) == fault.at
                                     : on_rail && fault.place == Place::rail)
      harm_nic(fault, fabric.truth[nic.node][nic.nic]);
  });
  const NicRef one{fault.at, fault.rail};
  const NicRef other{fault.other, fault.rail};
  if (fault.place == Place::link && fault.direction != Direction::receive) fabric.links[{one, other}] = fault.size;
  if (fault.place == Place::link && fault.direction != Direction::send) fabric.links[{other, one}] = fault.size;
  for (std::uint32_t leaf = 0; leaf < scenario.leaves(); ++leaf) {
    if (fault.place == Place::uplinks ? leaf != fault.at : fault.place == Place::leaf_pair && leaf == fault.other)
      fabric.leaves_apart.insert({{fault.rail, fault.at, leaf}, {fault.rail, leaf, fault.at}});
    if (fault.place != Place::spine && (fault.place != Place::cable || leaf != fault.at)) continue;
    fabric.paths.cables[{fault.rail, leaf, fault.other}] = {.dead = fault.harm == Harm::dead,
                                                            .small_mtu = fault.harm == Harm::small_mtu,
                                                            .loss = fault.harm == Harm::lossy ? fault.size : 0,
                                                            .share = fault.harm == Harm::slow ? fault.size : 1,
                                                            .direction = fault.direction};
  }
}

}  // namespace

Scenario draw_scenario(std::uint32_t seed, Stage stage) {
  Draws draws(seed);
  Scenario scenario{seed};
  draw_fabric(draws, stage, scenario);
  for (std::uint32_t left = draws.below(6); left > 0; --left) {
    const Fault fault = draw_fault(draws, stage, scenario);
    const auto same_part = [&](const Fault& each) {
      // A spine's fault is one of all its cables.
      if (std::set{each.place, fault.place} == std::set{Place::spine, Place::cable})
        return each.rail == fault.rail && each.other == fault.other;
      return each.place == fault.place && each.at == fault.at && each.other == fault.other &&
             (each.rail == fault.rail || fault.place == Place::node);
    };
    if (std::none_of(scenario.faults.begin(), scenario.faults.end(), same_part)) scenario.faults.push_back(fault);
  }
  // In the lab the other job needs nodes of its own.
  if (stage == Stage::lab && scenario.nodes == 16) return scenario;
  if (draws.below(6) == 0) scenario.busy_node = draws.below(scenario.nodes);
  if (stage == Stage::simulator && scenario.leaves() > 1 && draws.below(6) == 0)
    scenario.busy_leaf = draws.below(scenario.leaves());
  return scenario;
}

SimulatedFabric simulate(const Scenario& scenario) {
  const Addressing addressing = scenario.layout == Layout::fat_tree ? Addressing::infiniband
                                : scenario.layout == Layout::leaf_spine
                                    ? (scenario.tcp ? Addressing::routed_tcp : Addressing::routed)
                                : scenario.tcp                    ? Addressing::tcp
                                : scenario.layout == Layout::flat ? Addressing::flat
                                                                  : Addressing::subnet_per_rail;
  SimulatedFabric fabric(scenario.nodes, scenario.rails, addressing, scenario.seed);
  fabric.real_noise = true;
  if (scenario.brief_measurements) fabric.measurement_s = 0.01;
  if (scenario.nodes_per_leaf > 0) fabric.add_switches(scenario.nodes_per_leaf, 0, scenario.mapped);
  fabric.paths.spines = scenario.spines;
  for (const Fault& fault : scenario.faults) plant(scenario, fault, fabric);
  if (scenario.busy_node) {
    fabric.truth[*scenario.busy_node][0].foreign_gbps = 200;
    fabric.truth[*scenario.busy_node][0].foreign_chance = 0.7;
  }
  if (scenario.busy_leaf) fabric.busy_leaves.insert({0, *scenario.busy_leaf});
  return fabric;
}

}  // namespace rdma_probe::plan
