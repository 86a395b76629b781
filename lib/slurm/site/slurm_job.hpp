#pragma once

#include <map>

#include "site/slurm_commands.hpp"

namespace rdma_probe::site {

// A job as slurmctld has it now. Its fields have the names that `scontrol show job` gives them.
class SlurmJob {
 public:
  // Throws Error if Slurm does not list it. The details, which have JOB_GRES, can fail under PrivateData=nodes.
  explicit SlurmJob(const std::string& number, bool with_details = false, const slurm::Call& call = {});

  // "12_3" for a task of an array, whose plain number may stand for the whole array.
  std::string id() const;
  // Empty where the job has no such thing.
  std::string text(const std::string& field) const;
  // The number that the field starts with, or 0.
  std::size_t count(const std::string& field) const;
  Nodes nodes(const std::string& field) const;
  // The generic resources in such a field, as --gres spells them: "gpu:h100:8".
  std::vector<std::string> resources(const std::string& field) const;
  std::size_t gpu_count(const std::string& field) const;

 private:
  std::map<std::string, std::string> fields_;
};

// The job that this process is in. Throws Error if there is none.
SlurmJob own_job();

}  // namespace rdma_probe::site
