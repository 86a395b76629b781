// When a task fails, its node tells the job what befell its links since the prolog.

#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "plugin.hpp"

namespace rdma_probe::plugin {
namespace {

// Slurm hears of the task's end only afterwards.
constexpr Duration link_news_wait = 5s;
// A node's tasks mostly fail together, and one look serves them all.
constexpr Duration pause_between_looks = 10s;

}  // namespace

void tell_link_news(spank_t spank) {
  static std::optional<Deadline> next_look;
  int status = 0;
  if (spank_get_item(spank, S_TASK_EXIT_STATUS, &status) != ESPANK_SUCCESS || status == 0) return;
  if ((!is_srun_step(spank) && !is_batch_step(spank)) || (next_look && !next_look->expired())) return;
  next_look.emplace(pause_between_looks);
  const Path folder = job_state_folder(spank);
  if (access((folder / "counters.json").c_str(), R_OK) != 0) return;
  try {
    // A read of a card's counters can block for ever, so slurmstepd leaves it to another process.
    const ProcessSpec spec{.argv = {program_path().string(), "link-news", folder.string()},
                           .environment = std::vector<std::string>()};
    const std::string news(trim(run_process(spec, "", Deadline(link_news_wait)).out));
    if (!news.empty()) slurm_error("rdma-probe: %s", news.c_str());
  } catch (const Error& error) {
    slurm_debug("rdma-probe: %s", error.what());
  }
}

}  // namespace rdma_probe::plugin
