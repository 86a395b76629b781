#include "patrol/peers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "node/addresses.hpp"

namespace rdma_probe::patrol {
namespace {

struct ScannedNic {
  std::string node;
  std::string device;
  std::string subnet;  // empty where it says nothing of the fabric
  std::string leaf;    // empty if unknown
  bool is_good = false;
};

// Every InfiniBand fabric has the same default prefix.
std::string telling_subnet(const Nic& nic) {
  const auto address = nic.kind == NicKind::infiniband ? std::nullopt : node::best_address(nic);
  return address ? node::subnet_of(nic.addresses[*address]) : "";
}

std::vector<ScannedNic> scanned_nics(const RunRecord& report) {
  std::vector<ScannedNic> nics;
  for (const NicRef nic : report.nics()) {
    const std::vector<std::string>& switches = report.switches_above(nic);
    nics.push_back({report.nodes[nic.node].name, report.nic(nic).name, telling_subnet(report.nic(nic)),
                    switches.empty() ? "" : switches.back(), report.summary(nic).status == NicStatus::good});
  }
  return nics;
}

bool should_reach_a_peer(const ScannedNic& suspect, const std::vector<ScannedNic>& nics) {
  std::set<std::string> counterparts_subnets;
  std::size_t own_count = 0;
  std::size_t own_good_count = 0;
  for (const ScannedNic& nic : nics) {
    if (nic.node == suspect.node) {
      ++own_count;
      own_good_count += nic.is_good ? 1 : 0;
    } else if (nic.is_good) {
      if (!nic.subnet.empty() && nic.subnet == suspect.subnet) return true;
      if (!nic.leaf.empty() && nic.leaf == suspect.leaf) return true;
      if (nic.device == suspect.device) counterparts_subnets.insert(nic.subnet);
    }
  }
  // Its counterparts have one subnet, which is not its own, and nothing shows a router.
  if (!suspect.subnet.empty() && counterparts_subnets.size() == 1) return false;
  // A storage or management NIC may reach further than the others, so one good NIC of many shows nothing.
  return 2 * own_good_count >= own_count;
}

}  // namespace

Nodes nearest_peers(Nodes candidates, const Nodes& subjects, std::size_t count) {
  if (subjects.empty()) return {};
  std::sort(candidates.begin(), candidates.end(), natural_less);
  auto first = std::lower_bound(candidates.begin(), candidates.end(), subjects.front(), natural_less);
  auto last = first;
  for (std::size_t taken = 0; taken < std::min(count, candidates.size()); ++taken) {
    if (last == candidates.end() || (taken % 2 == 0 && first != candidates.begin())) {
      --first;
    } else {
      ++last;
    }
  }
  return {first, last};
}

Nodes proved_by_peers(Nodes suspects, const Nodes& good, const RunRecord& report) {
  std::map<std::string, std::size_t> good_nics;
  for (const ScannedNic& nic : scanned_nics(report)) good_nics[nic.node] += nic.is_good ? 1 : 0;
  Nodes peers = good;
  std::erase_if(peers, [&](const std::string& node) { return std::ranges::count(suspects, node) > 0; });
  std::erase_if(suspects, [&](const std::string& suspect) {
    const std::size_t matched =
        std::ranges::count_if(peers, [&](const std::string& peer) { return good_nics[peer] <= good_nics[suspect]; });
    return std::ranges::count(good, suspect) == 0 || matched < peers_per_suspect;
  });
  return suspects;
}

bool may_be_on_another_fabric(const Finding& finding, const RunRecord& report) {
  if (finding.code != Cause::unreachable) return false;
  const std::vector<ScannedNic> nics = scanned_nics(report);
  return std::none_of(nics.begin(), nics.end(), [&](const ScannedNic& nic) {
    const bool is_suspect =
        nic.node == finding.node && !nic.is_good && nic.device == finding.device.value_or(nic.device);
    return is_suspect && should_reach_a_peer(nic, nics);
  });
}

}  // namespace rdma_probe::patrol
