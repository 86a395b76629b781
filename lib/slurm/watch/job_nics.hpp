#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "model/policy.hpp"
#include "watch/sample.hpp"

namespace rdma_probe::watch {

// All NICs of a sample in one list, and what the job's nodes sent each other over them. It refers to the sample.
class JobNics {
 public:
  JobNics(const JobSample& sample, const Policy& policy);

  std::size_t size() const { return entries_.size(); }
  const NicSample& operator[](std::size_t nic) const { return *entries_[nic].nic; }
  const std::string& node_of(std::size_t nic) const { return entries_[nic].node->node; }
  // "gpu01 mlx5_0".
  std::string label(std::size_t nic) const;
  std::span<const TcpFlow> flows_of(std::size_t nic) const;
  // An address that several nodes have, such as a container bridge's, names none.
  std::optional<std::size_t> owner_of(std::string_view address) const;

  // It carries a notable part of the traffic between the job's nodes.
  bool is_loaded(std::size_t nic) const { return !is_quiet() && entries_[nic].job_gbps >= least_load_gbps_; }
  bool is_quiet() const { return loaded_count_ < 2; }
  // The job's TCP packets to or from it wait in a long queue.
  bool has_full_queue(std::size_t nic) const { return entries_[nic].has_full_queue; }
  // The nodes have working RDMA ports, and yet the job's traffic goes over plain interfaces.
  bool leaves_rdma_unused() const { return leaves_rdma_unused_; }
  bool is_unused_rdma(std::size_t nic) const;

 private:
  struct Entry {
    const NodeSample* node;
    const NicSample* nic;
    double job_gbps = 0;
    bool has_full_queue = false;
  };

  double interface_job_gbps(std::size_t nic) const;
  double rdma_job_gbps(std::size_t nic) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, std::optional<std::size_t>> owners_;
  double least_load_gbps_ = idle_gbps;
  std::size_t loaded_count_ = 0;
  bool leaves_rdma_unused_ = false;
};

}  // namespace rdma_probe::watch
