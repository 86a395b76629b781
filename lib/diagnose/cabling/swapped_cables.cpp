// A host is compared with the usual layout of its leaves. A cable elsewhere is no fault by itself, since a host may
// spill over from a full leaf to the next: it must have changed places with another, or be on the wrong rail.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "cabling/checks.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {
namespace {

// Two hosts may share their leaves, or the order of two cables, by chance.
constexpr int hosts_of_a_group = 3;

std::optional<SwitchIndex> leaf_of_device(const Host& host, const std::string& label) {
  const auto found = std::find(host.labels.begin(), host.labels.end(), label);
  if (found == host.labels.end()) return std::nullopt;
  return host.leaves[found - host.labels.begin()];
}

struct Deviation {
  const Host* host = nullptr;
  const Layout* usual = nullptr;
  std::vector<MisplacedCable> cables;
  std::size_t on_usual_leaves = 0;

  int witnesses() const { return usual->families.at(host->family); }
  bool has_every_device() const { return host->links.size() == usual->example->links.size(); }
  // A host that lies evenly between two layouts belongs with its first device.
  auto closeness() const {
    return std::tuple(on_usual_leaves, -std::ssize(cables), has_every_device(),
                      cables.empty() || cables.front().link != host->links.front());
  }
};

// Absent when the layout is that of another kind of host.
std::optional<Deviation> deviation_from(const Layout& usual, const Host& host) {
  const Host& example = *usual.example;
  if (example.model != host.model || !usual.families.contains(host.family)) return std::nullopt;
  if (2 * host.links.size() <= example.links.size()) return std::nullopt;
  Deviation deviation{&host, &usual};
  for (std::size_t i = 0; i < host.links.size(); ++i) {
    const auto leaf = leaf_of_device(example, host.labels[i]);
    if (!leaf || host.labels[i].empty()) return std::nullopt;
    if (*leaf != host.leaves[i]) deviation.cables.push_back({host.links[i], *leaf});
    deviation.on_usual_leaves += std::count(example.leaves.begin(), example.leaves.end(), host.leaves[i]) > 0;
  }
  return deviation;
}

std::vector<Deviation> find_deviations(const Survey& survey) {
  std::vector<Deviation> found;
  for (const Host& host : survey.hosts) {
    std::optional<Deviation> closest;
    for (const Layout* usual : survey.layouts.usual_beside(host)) {
      auto deviation = deviation_from(*usual, host);
      if (deviation && (!closest || deviation->closeness() > closest->closeness())) closest = std::move(deviation);
    }
    if (!closest || closest->cables.empty() || 2 * closest->on_usual_leaves < host.links.size()) continue;
    if (host.links.size() <= 2 && closest->witnesses() < hosts_of_a_group) continue;
    if (outnumber(closest->witnesses(), survey.layouts.of(host).hosts)) found.push_back(std::move(*closest));
  }
  return found;
}

bool have_changed_places(const std::vector<MisplacedCable>& cables) {
  std::multiset<SwitchIndex> actual;
  std::multiset<SwitchIndex> usual;
  for (const MisplacedCable& cable : cables) {
    actual.insert(cable.link->leaf);
    usual.insert(cable.usual_leaf);
  }
  return actual == usual;
}

// The hosts of this kind that are at home on that leaf bring it other devices.
bool is_on_another_rail(const Survey& survey, const Host& host, const HostLink& link) {
  const auto& usual = survey.layouts.usual_on(link.leaf);
  return std::any_of(usual.begin(), usual.end(), [&](const Layout* layout) {
    return layout->example->labels == host.labels && leaf_of_device(*layout->example, link.label()) != link.leaf;
  });
}

}  // namespace

void find_swapped_cables(const Survey& survey, Audit& audit) {
  const std::vector<Deviation> deviations = find_deviations(survey);
  // Devices are numbered anew when one is absent, so only a whole host's single cables are evidence.
  std::map<std::pair<SwitchIndex, SwitchIndex>, const Host*> moved;
  for (const Deviation& deviation : deviations) {
    if (!deviation.has_every_device()) continue;
    for (const auto& [link, usual_leaf] : deviation.cables) moved[{usual_leaf, link->leaf}] = deviation.host;
  }
  for (const Deviation& deviation : deviations) {
    const Host& host = *deviation.host;
    SwappedCables finding{host.name};
    if (have_changed_places(deviation.cables)) {
      finding.cables = deviation.cables;
    } else if (deviation.has_every_device() && deviation.witnesses() >= hosts_of_a_group) {
      for (const MisplacedCable& cable : deviation.cables) {
        const auto other = moved.find({cable.link->leaf, cable.usual_leaf});
        if (other != moved.end() && other->second != &host) finding.other_node = other->second->name;
        const bool is_stray = survey.layouts.of(host).hosts == 1 && is_on_another_rail(survey, host, *cable.link);
        if (other != moved.end() || is_stray) finding.cables.push_back(cable);
      }
    }
    if (!finding.cables.empty()) audit.swapped_cables.push_back(std::move(finding));
  }
}

}  // namespace rdma_probe::cabling
