#include "watch/job_nics.hpp"

#include <algorithm>
#include <set>

#include "node/selection.hpp"

namespace rdma_probe::watch {
namespace {

// Far more than a delayed acknowledgement adds.
constexpr double full_queue_s = 0.1;

double gbps_of(double bytes, double span_s) { return span_s > 0 ? bytes * 8 / 1e9 / span_s : 0; }

}  // namespace

JobNics::JobNics(const JobSample& sample, const Policy& policy) {
  for (const NodeSample& node : sample.nodes) {
    for (const NicSample& nic : node.nics) {
      for (const std::string& address : nic.addresses) {
        if (const auto [entry, is_new] = owners_.try_emplace(address, size()); !is_new) entry->second.reset();
      }
      entries_.push_back({&node, &nic});
    }
  }
  double rdma_gbps = 0;
  double plain_gbps = 0;
  std::set<const NodeSample*> nodes_with_rdma;
  for (std::size_t nic = 0; nic < size(); ++nic) {
    Entry& entry = entries_[nic];
    entry.job_gbps = entry.nic->is_rdma() ? rdma_job_gbps(nic) : interface_job_gbps(nic);
    (entry.nic->is_rdma() ? rdma_gbps : plain_gbps) += entry.job_gbps;
    least_load_gbps_ = std::max(least_load_gbps_, policy.busy_share * entry.job_gbps);
    if (entry.nic->is_rdma() && entry.nic->is_active && (entry.nic->gbps() || entry.nic->packets))
      nodes_with_rdma.insert(entry.node);
    for (const TcpFlow& flow : flows_of(nic)) {
      const auto peer = owner_of(flow.peer_address);
      if (peer && flow.queue_s >= full_queue_s) entry.has_full_queue = entries_[*peer].has_full_queue = true;
    }
  }
  loaded_count_ =
      std::ranges::count_if(entries_, [&](const Entry& entry) { return entry.job_gbps >= least_load_gbps_; });
  leaves_rdma_unused_ = !is_quiet() && nodes_with_rdma.size() > 1 && rdma_gbps < policy.busy_share * plain_gbps;
}

// Connections that closed meanwhile, and those of containers, do not show. So what is not known to go to other hosts,
// such as a file server, is taken for the job's.
double JobNics::interface_job_gbps(std::size_t nic) const {
  const NicSample& own = (*this)[nic];
  if (std::ranges::none_of(own.addresses, [&](const std::string& address) {
        return owner_of(address) && !address.starts_with("fe80:");
      }))
    return 0;
  double inside_gbps = 0;
  double outside_gbps = 0;
  for (const TcpFlow& flow : flows_of(nic))
    (owner_of(flow.peer_address) ? inside_gbps : outside_gbps) += gbps_of(static_cast<double>(flow.bytes), own.span_s);
  // Twice, for headers and acknowledgements.
  return std::max(inside_gbps, own.gbps().value_or(0) - 2 * outside_gbps);
}

double JobNics::rdma_job_gbps(std::size_t nic) const {
  constexpr double small_packet_bytes = 1024;
  // An InfiniBand port counts IPoIB's packets too, with their headers.
  constexpr double ipoib_overhead = 1.1;
  const NicSample& own = (*this)[nic];
  double gbps =
      own.gbps().value_or(gbps_of(static_cast<double>(own.packets.value_or(0)) * small_packet_bytes, own.span_s));
  for (const NicSample& other : entries_[nic].node->nics) {
    if (own.kind == NicKind::infiniband && !other.is_rdma() && other.device == own.netdev)
      gbps -= ipoib_overhead * other.gbps().value_or(0);
  }
  return std::max(gbps, 0.0);
}

std::string JobNics::label(std::size_t nic) const {
  return node_of(nic) + " " + node::device_label((*this)[nic].device, (*this)[nic].port);
}

std::span<const TcpFlow> JobNics::flows_of(std::size_t nic) const {
  const auto& flows = (*this)[nic].flows;
  return flows ? std::span(*flows) : std::span<const TcpFlow>();
}

std::optional<std::size_t> JobNics::owner_of(std::string_view address) const {
  const auto owner = owners_.find(address);
  return owner != owners_.end() ? owner->second : std::nullopt;
}

bool JobNics::is_unused_rdma(std::size_t nic) const {
  return leaves_rdma_unused_ && (*this)[nic].is_rdma() && (*this)[nic].is_active && !is_loaded(nic);
}

}  // namespace rdma_probe::watch
