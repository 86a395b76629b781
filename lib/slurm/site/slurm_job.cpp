#include "site/slurm_job.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::site {

SlurmJob::SlurmJob(const std::string& number, bool with_details, const slurm::Call& call) {
  std::vector<std::string> command{"scontrol", "--all", "show", "job", number};
  if (with_details) command.insert(command.begin() + 1, "--details");
  bool is_ours = false;
  // The answer also has an array's other tasks, and a heterogeneous job's other components.
  for (const std::string& line : split(slurm::ask(std::move(command), call), "\n")) {
    if (line.starts_with("JobId=")) is_ours = line.starts_with("JobId=" + number + " ");
    if (!is_ours || line.starts_with("Comment=") || line.starts_with("SubmitLine=")) continue;
    // A path has a line of its own, and a name ends its line. Both may hold blanks.
    const std::string fields = line.substr(0, line.find(" JobName="));
    for (const std::string& field : line.starts_with("Std") ? std::vector{line} : split(fields, " ")) {
      const std::size_t equals = field.find('=');
      if (equals != std::string::npos) fields_.try_emplace(field.substr(0, equals), field.substr(equals + 1));
    }
  }
  if (fields_.empty()) throw Error("Slurm does not list job {}", number);
}

std::string SlurmJob::id() const {
  return text("ArrayTaskId").empty() ? text("JobId") : text("ArrayJobId") + "_" + text("ArrayTaskId");
}

std::string SlurmJob::text(const std::string& field) const {
  const auto found = fields_.find(field);
  return found == fields_.end() || found->second == "(null)" || found->second == "N/A" ? "" : found->second;
}

std::size_t SlurmJob::count(const std::string& field) const {
  const std::string value = text(field);
  return parse_number<std::size_t>(value.substr(0, value.find_first_not_of("0123456789"))).value_or(0);
}

Nodes SlurmJob::nodes(const std::string& field) const { return expand_hostlist(text(field)); }

std::vector<std::string> SlurmJob::resources(const std::string& field) const {
  std::vector<std::string> found;
  for (const std::string& item : split(text(field), ",")) {
    if (item.starts_with("gres:") || item.starts_with("gres/")) {
      found.push_back(item.substr(5));
    } else if (field == "JOB_GRES") {
      found.push_back(item);
    }
  }
  return found;
}

std::size_t SlurmJob::gpu_count(const std::string& field) const {
  std::size_t total = 0;
  for (const std::string& resource : resources(field)) {
    const std::vector<std::string> parts = split(resource, ":=");
    if (!parts.empty() && parts.front() == "gpu") total += parse_number<std::size_t>(parts.back()).value_or(1);
  }
  return total;
}

SlurmJob own_job() {
  const std::string number = environment_value("SLURM_JOB_ID").value_or("");
  if (!parse_number<std::uint32_t>(number)) throw Error("it is not inside a batch job");
  return SlurmJob(number);
}

}  // namespace rdma_probe::site
