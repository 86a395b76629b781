#include "site/check_step.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "site/slurm_job.hpp"

namespace rdma_probe::site {
namespace {

std::size_t allocated_gpu_count(const SlurmJob& job) {
  try {
    return SlurmJob(job.text("JobId"), true).gpu_count("JOB_GRES");
  } catch (const Error&) {
    return job.gpu_count("TresPerTask") * job.count("NumTasks");
  }
}

// A step that names no generic resource gets the job's request, which with --gpus-per-task is one task's share.
std::vector<std::string> options_for_all_gpus(const JobComponent& component, bool is_beside_step) {
  if (component.index == 0 && !environment_value("SLURM_JOB_GPUS") && !environment_value("SLURM_GPUS_ON_NODE") &&
      !is_beside_step)
    return {};
  const SlurmJob job(component.job_number);
  const std::size_t gpus = allocated_gpu_count(job);
  if (gpus < component.nodes.size()) return {};
  std::vector<std::string> options{fmt::format("--gpus={}", gpus)};
  std::vector<std::string> others = job.resources("TresPerNode");
  std::erase_if(others, [](const std::string& name) { return name.substr(0, name.find_first_of(":=")) == "gpu"; });
  if (!others.empty()) options.push_back("--gres=" + join(others, ","));
  return options;
}

}  // namespace

bool stand_in_for_script() {
  SlurmJob job = own_job();
  if (const std::string first = job.text("HetJobId"); !first.empty()) job = SlurmJob(first);
  if (job.count("BatchFlag") > 0) return false;
  const auto describe = [](const SlurmJob& component, const std::string& suffix) {
    setenv(("SLURM_JOB_ID" + suffix).c_str(), component.text("JobId").c_str(), 1);
    setenv(("SLURM_JOB_NODELIST" + suffix).c_str(), component.text("NodeList").c_str(), 1);
  };
  describe(job, "");
  if (job.text("HetJobIdSet").empty()) return true;
  const std::vector<std::string> numbers = expand_hostlist("[" + job.text("HetJobIdSet") + "]");
  setenv("SLURM_HET_SIZE", std::to_string(numbers.size()).c_str(), 1);
  for (std::size_t index = 0; index < numbers.size(); ++index)
    describe(SlurmJob(numbers[index]), fmt::format("_HET_GROUP_{}", index));
  return true;
}

// A job that was submitted from a heterogeneous one inherits that one's variables.
bool is_heterogeneous() {
  const auto first = environment_value("SLURM_JOB_ID_HET_GROUP_0");
  return first && first == environment_value("SLURM_JOB_ID");
}

std::vector<JobComponent> own_components() {
  const std::string count = is_heterogeneous() ? environment_value("SLURM_HET_SIZE").value_or("") : "";
  std::vector<JobComponent> components;
  for (std::size_t index = 0; index < parse_number<std::size_t>(count).value_or(1); ++index) {
    const auto variable = [&](const std::string& name) {
      return environment_value((index == 0 ? name : fmt::format("{}_HET_GROUP_{}", name, index)).c_str()).value_or("");
    };
    components.push_back({index, variable("SLURM_JOB_ID"), expand_hostlist(variable("SLURM_JOB_NODELIST"))});
  }
  return components;
}

void give_whole_component(const JobComponent& component, bool is_beside_step, ProbeRequest& request) {
  std::vector<std::string>& environment = request.environment.emplace(environment_without_job_options());
  environment.push_back("SLURM_JOB_ID=" + environment_value("SLURM_JOB_ID").value_or(""));
  environment.push_back("SLURM_JOB_NODELIST=" + fold_hostlist(component.nodes));
  std::vector<std::string> options = options_for_all_gpus(component, is_beside_step);
  if (is_beside_step) options.insert(options.end(), {"--overlap", "--chdir=/"});
  if (is_heterogeneous()) {
    environment.push_back("SLURM_HET_SIZE=" + environment_value("SLURM_HET_SIZE").value_or(""));
    options.push_back(fmt::format("--het-group={}", component.index));
  }
  options.insert(options.end(), {fmt::format("--nodes={}", component.nodes.size()),
                                 fmt::format("--ntasks={}", component.nodes.size())});
  for (const std::string& option : options) request.arguments.push_back("--srun-option=" + option);
  if (component.index > 0) request.arguments.push_back(fmt::format("--output-suffix=+{}", component.index));
}

}  // namespace rdma_probe::site
