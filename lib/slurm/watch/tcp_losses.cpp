#include "watch/tcp_losses.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "judge/search.hpp"

namespace rdma_probe::watch {
namespace {

struct PlacedFlow {
  std::array<std::optional<std::size_t>, 2> ends;  // the sender, and the receiver if it is one of the job's NICs
  std::uint64_t packets = 0;
  std::uint64_t lost_packets = 0;
  bool lossy = false;

  double share() const { return static_cast<double>(lost_packets) / static_cast<double>(packets); }
};

struct DirectionTally {
  std::uint64_t packets = 0;
  std::uint64_t clean_packets = 0;
  std::uint64_t lost_packets = 0;
  std::uint64_t own_lost_packets = 0;
  bool to_blame = false;
};

struct EndTally {
  std::array<DirectionTally, 2> directions;  // as sender and as receiver
  std::set<std::size_t> lossy_partners;
  std::optional<std::size_t> worst_partner;
  std::uint64_t lost_with_worst = 0;
};

std::vector<PlacedFlow> placed_flows(const JobNics& nics, const Policy& policy) {
  std::vector<PlacedFlow> flows;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    for (const TcpFlow& flow : nics.flows_of(i)) {
      if (flow.packets == 0) continue;
      PlacedFlow placed{{i, nics.owner_of(flow.peer_address)}, flow.packets, flow.lost_packets};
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

// Marks the directions of NICs that best explain the lossy flows, and those that would explain them just as well.
void find_culprits(const std::vector<PlacedFlow>& flows, const Policy& policy, std::vector<EndTally>& tallies) {
  enum Kind : std::uint8_t { sender, receiver, whole_nic, outside };
  judge::Search search(policy, 1);
  std::vector<std::array<double, 2>> worst_shares(tallies.size());
  for (std::uint32_t index = 0; index < flows.size(); ++index) {
    if (!flows[index].lossy) continue;
    search.add_poor({.source = index, .surprise = judge::surprise_of(0)});
    for (const Kind side : {sender, receiver}) {
      const auto end = static_cast<std::uint32_t>(flows[index].ends.at(side).value_or(index));
      search.crosses({flows[index].ends.at(side) ? side : outside, end}, {});
      if (!flows[index].ends.at(side)) continue;
      search.crosses({whole_nic, end}, {.least_members = 2, .size = 1}, side);
      worst_shares[end].at(side) = std::max(worst_shares[end].at(side), flows[index].share());
    }
  }
  // Clean flows count only if, at the rate of the lossy ones, they would have shown losses.
  for (std::uint32_t end = 0; end < tallies.size(); ++end) {
    for (const Kind side : {sender, receiver}) {
      const double missed =
          static_cast<double>(tallies[end].directions.at(side).clean_packets) * worst_shares[end].at(side);
      for (const Kind kind : {side, whole_nic})
        search.add_good({kind, end}, missed >= fewest_telling_events ? judge::beyond_luck_count : 0);
    }
  }
  for (judge::Suspect& suspect : search.explain()) {
    if (suspect.margin > 1) suspect.alternatives.clear();
    suspect.alternatives.push_back(suspect.part);
    for (const judge::PartId part : suspect.alternatives) {
      for (const Kind side : {sender, receiver}) {
        if (part.kind == side || part.kind == whole_nic) tallies[part.index].directions.at(side).to_blame = true;
      }
    }
  }
}

// A loss that neither end is to blame for counts against both.
void charge_flow(const PlacedFlow& flow, std::vector<EndTally>& tallies) {
  const auto is_to_blame = [&](std::size_t side) {
    const auto end = flow.ends.at(side);
    return !end || tallies[*end].directions.at(side).to_blame;
  };
  for (const std::size_t side : {0, 1}) {
    const auto end = flow.ends.at(side);
    if (!end || (flow.lossy && !is_to_blame(side) && is_to_blame(1 - side))) continue;
    tallies[*end].directions.at(side).own_lost_packets += flow.lost_packets;
  }
}

TcpLoss loss_of(const EndTally& tally) {
  TcpLoss loss{.lossy_partners = tally.lossy_partners.size(), .worst_partner = tally.worst_partner};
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

std::vector<std::optional<TcpLoss>> tcp_losses(const JobNics& nics, const Policy& policy) {
  const std::vector<PlacedFlow> flows = placed_flows(nics, policy);
  std::vector<EndTally> tallies(nics.size());
  for (const PlacedFlow& flow : flows) tally_flow(flow, tallies);
  find_culprits(flows, policy, tallies);
  for (const PlacedFlow& flow : flows) charge_flow(flow, tallies);
  std::vector<std::optional<TcpLoss>> losses(nics.size());
  for (std::size_t i = 0; i < nics.size(); ++i) {
    const auto& [sent, received] = tallies[i].directions;
    if (nics[i].flows && (sent.packets + received.packets > 0 || !tallies[i].lossy_partners.empty()))
      losses[i] = loss_of(tallies[i]);
  }
  return losses;
}

}  // namespace rdma_probe::watch
