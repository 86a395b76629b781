#include "doctor/slurm_site.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "nodeconf/running_config.hpp"

namespace rdma_probe::doctor {

bool SlurmSite::configless() const {
  return to_lower(config.value("SlurmctldParameters").value_or("")).find("enable_configless") != std::string::npos;
}

SlurmSite find_slurm_site() {
  Path file = std::filesystem::absolute(nodeconf::slurm_config_path());
  if (nodeconf::slurm_config_is_elsewhere()) {
    SlurmSite site;
    try {
      site.config = nodeconf::read_running_config();
    } catch (const Error& error) {
      throw Error("there is no {}, and Slurm could not be asked: {}", file.string(), error.what());
    }
    file = site.config.value("SLURM_CONF").value_or("");
    std::error_code unknown;
    if (!exists(file, unknown)) return site;
  }
  return {nodeconf::read_slurm_config(file), file};
}

ProcessOutput ask_srun(const char* option) { return slurm::run({"srun", option}, {.deadline = Deadline(20s)}); }

nodeconf::SlurmVersion slurm_release() {
  try {
    const std::string answer = ask_srun("--version").out;
    return nodeconf::parse_slurm_version(answer.substr(answer.find(' ') + 1));
  } catch (const Error&) {
    return nodeconf::built_slurm_version();
  }
}

}  // namespace rdma_probe::doctor
