#include "watch/tcp_losses.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <unordered_map>

namespace rdma_probe::watch {
namespace {

struct PlacedFlow {
  std::array<std::optional<std::size_t>, 2> ends;  // the sender, and the receiver if it is one of the job's NICs
  std::uint64_t packets = 0;
  std::uint64_t lost_packets = 0;
  bool stalled = false;
  bool lossy = false;

  double share() const { return stalled ? 1 : static_cast<double>(lost_packets) / static_cast<double>(packets); }
};

struct DirectionTally {
  std::uint64_t packets = 0;
  std::uint64_t clean_packets = 0;
  std::uint64_t lost_packets = 0;
  std::uint64_t own_lost_packets = 0;
};

struct EndTally {
  std::array<DirectionTally, 2> directions;  // as sender and as receiver
  std::set<std::size_t> lossy_partners;
  std::optional<std::size_t> worst_partner;
  std::uint64_t lost_with_worst = 0;
  bool stalled = false;
};

std::vector<PlacedFlow> placed_flows(const std::vector<const NicSample*>& nics, const Policy& policy) {
  // An address that several nodes have, such as a container bridge's, names none.
  std::unordered_map<std::string_view, std::optional<std::size_t>> owners;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    for (const std::string& address : nics[i]->addresses) {
      if (const auto [entry, is_new] = owners.try_emplace(address, i); !is_new) entry->second.reset();
    }
  }
  std::vector<PlacedFlow> flows;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    const auto& own_flows = nics[i]->flows;
    if (!own_flows) continue;
    for (const TcpFlow& flow : *own_flows) {
      const auto owner = owners.find(flow.peer_address);
      PlacedFlow placed{{i, owner != owners.end() ? owner->second : std::nullopt}, flow.packets, flow.lost_packets};
      placed.stalled = flow.stalled && placed.ends[1];
      if (flow.packets == 0 && !placed.stalled) continue;
      placed.lossy = placed.share() > policy.loss_allowance_share;
      flows.push_back(placed);
    }
  }
  return flows;
}

void tally_flow(const PlacedFlow& flow, std::vector<EndTally>& tallies) {
  for (const std::size_t side : {0, 1}) {
    const auto end = flow.ends.at(side);
    const auto partner = flow.ends.at(1 - side);
    if (!end) continue;
    EndTally& tally = tallies[*end];
    DirectionTally& direction = tally.directions.at(side);
    direction.packets += flow.packets;
    direction.lost_packets += flow.lost_packets;
    if (!flow.lossy) direction.clean_packets += flow.packets;
    if (!flow.lossy || !partner) continue;
    tally.lossy_partners.insert(*partner);
    if (flow.lost_packets >= tally.lost_with_worst) tally.worst_partner = partner;
    tally.lost_with_worst = std::max(tally.lost_with_worst, flow.lost_packets);
  }
}

void charge_flow(const PlacedFlow& flow, std::vector<EndTally>& tallies) {
  // Its other flows count as clean only if, at this flow's rate, they would have shown losses.
  const auto suspicion = [&](std::size_t end, std::size_t side) {
    const auto clean_packets = static_cast<double>(tallies[end].directions.at(side).clean_packets);
    return std::pair(clean_packets * flow.share() < fewest_telling_events, tallies[end].lossy_partners.size());
  };
  for (const std::size_t side : {0, 1}) {
    const auto end = flow.ends.at(side);
    const auto partner = flow.ends.at(1 - side);
    if (!end) continue;
    const auto own = suspicion(*end, side);
    // Nothing clears a host outside the job, so it is as suspect as any end without clean flows.
    const auto other = partner ? suspicion(*partner, 1 - side) : decltype(own){true, 0};
    if (flow.lossy && own < other) continue;
    tallies[*end].directions.at(side).own_lost_packets += flow.lost_packets;
    tallies[*end].stalled |= flow.stalled;
  }
}

TcpLoss loss_of(const EndTally& tally) {
  TcpLoss loss{
      .stalled = tally.stalled, .lossy_partners = tally.lossy_partners.size(), .worst_partner = tally.worst_partner};
  // A direction with a handful of packets, one of them lost, must not set the share of one with millions.
  const auto worse_share = [&](std::uint64_t DirectionTally::*lost) {
    const auto rank = [&](const DirectionTally& direction) {
      const auto packets = static_cast<double>(std::max<std::uint64_t>(direction.packets, 1));
      return std::pair(std::min(direction.*lost, fewest_telling_events),
                       static_cast<double>(direction.*lost) / packets);
    };
    return std::max(rank(tally.directions[0]), rank(tally.directions[1])).second;
  };
  for (const DirectionTally& direction : tally.directions) {
    loss.lost_packets += direction.lost_packets;
    loss.own_lost_packets += direction.own_lost_packets;
  }
  loss.share = worse_share(&DirectionTally::lost_packets);
  loss.own_share = worse_share(&DirectionTally::own_lost_packets);
  return loss;
}

}  // namespace

std::vector<std::optional<TcpLoss>> tcp_losses(const std::vector<const NicSample*>& nics, const Policy& policy) {
  const std::vector<PlacedFlow> flows = placed_flows(nics, policy);
  std::vector<EndTally> tallies(nics.size());
  for (const PlacedFlow& flow : flows) tally_flow(flow, tallies);
  for (const PlacedFlow& flow : flows) charge_flow(flow, tallies);
  std::vector<std::optional<TcpLoss>> losses(nics.size());
  for (std::size_t i = 0; i < nics.size(); ++i) {
    const auto& [sent, received] = tallies[i].directions;
    if (nics[i]->flows && (sent.packets + received.packets > 0 || !tallies[i].lossy_partners.empty()))
      losses[i] = loss_of(tallies[i]);
  }
  return losses;
}

}  // namespace rdma_probe::watch
