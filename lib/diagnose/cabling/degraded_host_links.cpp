// A map gives the rate that a link has, and not what its ends could do; even cards of one model come in several
// speeds. So a host's link is compared with the same device on hosts of its family, and with the host's other links.

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "cabling/checks.hpp"
#include "cabling/rate_tally.hpp"

namespace rdma_probe::cabling {
namespace {

// Fewer links than this hold no majority against one of them.
constexpr int links_for_a_vote = 3;

class HostRates {
 public:
  explicit HostRates(const Survey& survey)
      : wiring_(survey.wiring), owners_(wiring_.host_links.size()), on_leaf_(wiring_.switches.size()) {
    for (const Host& host : survey.hosts) {
      for (const HostLink* link : host.links) owners_[link - wiring_.host_links.data()] = &host;
    }
    for (const HostLink& link : wiring_.host_links) {
      if (link.rate.mbps() == 0) continue;
      on_leaf_[link.leaf].add(link.rate);
      model_on_leaf_[{link.leaf, link.model}].add(link.rate);
      role_on_leaf_[role(link, link.leaf)].add(link.rate);
      role_anywhere_[role(link, leaf_model(link))].add(link.rate);
      leaves_with_model_[link.model].insert(link.leaf);
      leaves_with_rate_[{link.model, link.rate}].insert(link.leaf);
      by_leaf_port_[{link.leaf, link.switch_port}] = link.rate;
    }
    for (const HostLink& link : wiring_.host_links) {
      if (is_its_familys_rate(link)) family_rates_.emplace(link.leaf, link.rate);
    }
  }

  // What the link should have, if that is more than it has.
  std::optional<LinkRate> expected(const HostLink& link) const {
    if (link.rate.mbps() == 0) return std::nullopt;
    const std::optional<LinkRate> sibling = faster_sibling(link);
    if (!sibling && is_half_of_a_split_port(link)) return std::nullopt;
    if (const auto rate = owner(link) != nullptr ? expected_of_named(link, sibling) : expected_of_unnamed(link)) {
      return rate;
    }
    return link.rate.is_last_resort() ? on_leaf_[link.leaf].outnumbering(link.rate) : std::nullopt;
  }

  // Whether the host of a link that is slower than expected may just be older.
  bool may_be_older(const HostLink& link) const {
    if (owner(link) == nullptr || faster_sibling(link)) return false;
    if (link.rate.is_last_resort())
      return family_rates_.contains({link.leaf, link.rate}) && !expected_of_named(link, {});
    // Without models, only this tells an older card from a bad cable: a host's cables do not all fail alike.
    const auto is_alike = [&](const HostLink* other) { return other->rate == link.rate; };
    const std::vector<const HostLink*>& links = owner(link)->links;
    return link.model == 0 && links.size() > 1 && std::all_of(links.begin(), links.end(), is_alike);
  }

 private:
  // A leaf or a model of leaf, and the adapter's model, its host's family, its device and its port.
  using Role = std::tuple<std::uint32_t, std::uint32_t, std::string_view, std::string_view, int>;

  const Host* owner(const HostLink& link) const { return owners_[&link - wiring_.host_links.data()]; }
  std::uint32_t leaf_model(const HostLink& link) const { return wiring_.switches[link.leaf].model; }
  Role role(const HostLink& link, std::uint32_t place) const {
    if (owner(link) == nullptr) return {place, link.model, {}, {}, 0};
    return {place, link.model, owner(link)->family, link.device, link.port};
  }

  std::optional<LinkRate> faster_sibling(const HostLink& link) const {
    if (owner(link) == nullptr) return std::nullopt;
    RateTally siblings;
    for (const HostLink* other : owner(link)->links) {
      if (other->model == link.model && leaf_model(*other) == leaf_model(link)) siblings.add(other->rate);
    }
    return siblings.faster_than(link.rate);
  }

  // The lowest speed on all lanes is also that of the oldest cards, if a whole family of hosts has it.
  bool is_its_familys_rate(const HostLink& link) const {
    if (!link.rate.is_last_resort() || link.rate.lanes == 1 || owner(link) == nullptr) return false;
    const RateTally& family = role_anywhere_.at(role(link, leaf_model(link)));
    return family.total() >= links_for_a_vote && family.at(link.rate) == family.total();
  }

  // The halves of a split port are numbered 2n - 1 and 2n, and have two lanes each.
  bool is_half_of_a_split_port(const HostLink& link) const {
    const auto other = by_leaf_port_.find({link.leaf, link.switch_port + (link.switch_port % 2 == 1 ? 1 : -1)});
    return link.rate.lanes == 2 && other != by_leaf_port_.end() && other->second == link.rate;
  }

  std::optional<LinkRate> expected_of_named(const HostLink& link, std::optional<LinkRate> sibling) const {
    const RateTally& near = role_on_leaf_.at(role(link, link.leaf));
    const RateTally& far = role_anywhere_.at(role(link, leaf_model(link)));
    if (const auto rate = near.outnumbering(link.rate)) return rate;
    // Hosts on other leaves may be of a later purchase, so they count only with a witness close by.
    const bool has_witness = sibling || (near.total() < links_for_a_vote &&
                                         model_on_leaf_.at({link.leaf, link.model}).faster_than(link.rate));
    if (!has_witness) return std::nullopt;
    if (const auto rate = far.outnumbering(link.rate)) return rate;
    return far.at(link.rate) == 1 ? sibling : std::nullopt;
  }

  // With nothing to tell hosts apart, a rate that turns up on most leaves is that of some kind of host.
  std::optional<LinkRate> expected_of_unnamed(const HostLink& link) const {
    const std::size_t leaves = leaves_with_rate_.at({link.model, link.rate}).size();
    if (leaves >= links_for_a_vote && 2 * leaves > leaves_with_model_.at(link.model).size()) return std::nullopt;
    return model_on_leaf_.at({link.leaf, link.model}).outnumbering(link.rate);
  }

  const Wiring& wiring_;
  std::vector<const Host*> owners_;  // of each host link
  std::vector<RateTally> on_leaf_;
  std::map<std::pair<SwitchIndex, std::uint32_t>, RateTally> model_on_leaf_;
  std::map<Role, RateTally> role_on_leaf_;
  std::map<Role, RateTally> role_anywhere_;
  std::map<std::uint32_t, std::set<SwitchIndex>> leaves_with_model_;
  std::map<std::pair<std::uint32_t, LinkRate>, std::set<SwitchIndex>> leaves_with_rate_;
  std::map<std::pair<SwitchIndex, int>, LinkRate> by_leaf_port_;
  std::set<std::pair<SwitchIndex, LinkRate>> family_rates_;
};

}  // namespace

void find_degraded_host_links(const Survey& survey, Audit& audit) {
  const HostRates rates(survey);
  for (const HostLink& link : survey.wiring.host_links) {
    const auto expected = rates.expected(link);
    if (!expected) continue;
    if (rates.may_be_older(link)) {
      audit.slower_hosts.push_back(link.node);
    } else {
      audit.degraded_links.push_back(
          {.place = {link.leaf, link.switch_port}, .host = &link, .rate = link.rate, .expected = *expected});
    }
  }
}

}  // namespace rdma_probe::cabling
