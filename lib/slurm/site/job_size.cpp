#include "site/job_size.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "site/slurm_job.hpp"

namespace rdma_probe::site {
namespace {

using Counts = std::vector<std::size_t>;

// "8(x3),4" is 8, 8, 8 and 4.
Counts expand_counts(const std::string& text, std::size_t node_count) {
  Counts counts;
  for (const std::string& item : split(text, ",")) {
    const std::vector<std::string> numbers = split(item, "(x)");
    if (numbers.empty()) continue;
    const std::size_t repeats = numbers.size() > 1 ? parse_number<std::size_t>(numbers[1]).value_or(0) : 1;
    counts.insert(counts.end(), std::min(repeats, node_count), parse_number<std::size_t>(numbers[0]).value_or(0));
  }
  return counts;
}

std::string fold_counts(const Counts& counts) {
  std::vector<std::string> items;
  for (auto first = counts.begin(); first != counts.end();) {
    const auto last = std::find_if(first, counts.end(), [&](std::size_t count) { return count != *first; });
    items.push_back(last - first > 1 ? fmt::format("{}(x{})", *first, last - first) : std::to_string(*first));
    first = last;
  }
  return join(items, ",");
}

// The chosen nodes' counts in a variable that has one for each of `nodes`. Absent if there is no such variable.
std::optional<Counts> counts_of_chosen(const Nodes& nodes, const Nodes& chosen, const char* name) {
  const Counts all = expand_counts(environment_value(name).value_or(""), nodes.size());
  if (all.size() != nodes.size()) return std::nullopt;
  const std::set<std::string> kept(chosen.begin(), chosen.end());
  Counts counts;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (kept.contains(nodes[i])) counts.push_back(all[i]);
  }
  return counts;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw_errno("cannot create a folder in /tmp");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/rdma-probe-XXXXXX";
};

}  // namespace

Variables variables_for(const Nodes& nodes, const Nodes& chosen) {
  Variables changed{{"SLURM_JOB_NODELIST", fold_hostlist(chosen)},
                    {"SLURM_NODELIST", fold_hostlist(chosen)},
                    {"SLURM_JOB_NUM_NODES", std::to_string(chosen.size())},
                    {"SLURM_NNODES", std::to_string(chosen.size())}};
  if (const auto cpus = counts_of_chosen(nodes, chosen, "SLURM_JOB_CPUS_PER_NODE"))
    changed["SLURM_JOB_CPUS_PER_NODE"] = fold_counts(*cpus);
  if (const auto tasks = counts_of_chosen(nodes, chosen, "SLURM_TASKS_PER_NODE")) {
    changed["SLURM_TASKS_PER_NODE"] = fold_counts(*tasks);
    changed["SLURM_NTASKS"] = changed["SLURM_NPROCS"] =
        std::to_string(std::accumulate(tasks->begin(), tasks->end(), std::size_t{0}));
  }
  std::erase_if(changed, [](const auto& variable) { return !environment_value(variable.first.c_str()); });
  return changed;
}

void shrink_own_job(const Nodes& kept) {
  // slurmctld would shrink the job without telling it, and steps would still be placed on the other nodes.
  if (environment_value("SLURM_STEPMGR") == environment_value("SLURMD_NODENAME"))
    throw Error("its step manager would go on using them");
  // After a resize scontrol leaves two scripts in its working folder, so it gets one of its own.
  const TemporaryFolder folder;
  slurm::ask({"env", "--chdir=" + folder.path(), "scontrol", "update", "JobId=" + own_job().id(),
              "NodeList=" + fold_hostlist(kept)});
}

}  // namespace rdma_probe::site
