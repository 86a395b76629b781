#pragma once

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "client/job_owner.hpp"
#include "model/run_record.hpp"
#include "patrol/slurm_nodes.hpp"

namespace rdma_probe::patrol {

struct AllocationRequest {
  std::string job_name;
  slurm::JobOwner owner;
  NodeKind kind;
  Nodes required;
  // All but the required nodes and those from which Slurm may choose the rest. Leaving it the choice means that a node
  // which a job has just taken is left out, and not waited for or preempted.
  Nodes excluded;
  std::size_t least_nodes = 2;
  std::size_t most_nodes = 2;
  std::chrono::minutes time_limit{};
  std::string reservation;
  std::chrono::seconds longest_wait = 10s;  // enough for a scheduler that defers new jobs
};

// The nodes could not be had, or kept, this time.
class NodesTaken : public Error {
 public:
  using Error::Error;
};

// Whole nodes with their GPUs. Slurm has them back when this goes, or when the patrol dies.
class Allocation {
 public:
  // Throws NodesTaken, or UsageError if Slurm refuses such a job.
  explicit Allocation(AllocationRequest request);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { release(); }

  const Nodes& nodes() const { return nodes_; }
  // Throws NodesTaken unless the scan ran to its end, with the nodes to itself.
  RunRecord scan(const std::vector<std::string>& probe_arguments, bool with_nccl, bool quiet) const;

 private:
  void await_grant();
  [[noreturn]] void throw_refusal(const std::string& messages) const;
  void refuse_other_jobs() const;
  void release() noexcept;

  AllocationRequest request_;
  Descriptor lifeline_;  // salloc's command ends when this closes
  std::optional<Process> salloc_;
  std::string job_id_;
  Nodes nodes_;
};

// Cancels these jobs, and waits for their epilogs.
void end_jobs_named(const std::string& job_name);

}  // namespace rdma_probe::patrol
