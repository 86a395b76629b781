#include "base/hostlist.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "explain/explanation.hpp"
#include "explain/past_job.hpp"
#include "job/fault_counters.hpp"
#include "report/document/document.hpp"

namespace rdma_probe::commands {

ExitStatus explain_command(const cli::Arguments& arguments) {
  std::vector<std::string> files;
  std::optional<std::string> job;
  std::optional<std::string> nodes;
  std::optional<std::string> saved_report;
  bool json = false;
  cli::CommandLine line("rdma-probe explain",
                        "Says from a job's output why it died: the network, one of its ranks, or its settings. The "
                        "status is 1 if it finds the cause, and otherwise 3.");
  line.remaining("LOGS", files, "The job's output, in one file or many; - is standard input");
  line.option("-j,--job", job, "ID", "Take the output and the nodes of this job from Slurm");
  line.option("-w,--nodes,--nodelist", nodes, "LIST", "The job's nodes, in the order of their ranks");
  line.option("--report", saved_report, "FILE", "A saved scan of these nodes, which has their addresses and GIDs");
  line.flag("--json", json, "Print JSON");
  line.parse(arguments);
  if (!job && files.empty())
    throw UsageError("name the job's output, such as slurm-4711.out, or the job with --job ID");

  explain::PastJob past = job ? explain::find_past_job(*job) : explain::PastJob();
  if (nodes) past.nodes = expand_hostlist(*nodes);
  if (!files.empty()) std::erase_if(past.logs, [](const Path& log) { return access(log.c_str(), R_OK) != 0; });
  for (const std::string& file : files) {
    std::error_code missing;
    const auto is_same = [&](const Path& log) { return equivalent(log, file, missing); };
    if (!job || std::none_of(past.logs.begin(), past.logs.end(), is_same)) past.logs.emplace_back(file);
  }
  if (past.logs.empty())
    throw UsageError("job {} is not a batch job, so Slurm does not know its output; name the file too",
                     job.value_or(""));

  explain::JobLog log;
  if (saved_report) {
    for (const Inventory& node : report::read_report(Path(*saved_report), report::Keep::summary).nodes)
      log.places().learn_inventory(node);
  }
  bool has_content = false;
  for (const Path& file : past.logs) has_content |= log.read(file);
  if (!has_content) {
    throw UsageError("{} empty; the job's errors may be in another file, such as that of --error",
                     past.logs.size() == 1 ? past.logs.front().string() + " is" : "the files are all");
  }
  log.settle(past.nodes);
  if (!past.nodes.empty()) explain::look_up_addresses(log);
  const explain::Explanation explanation = explain::explain_log(log);
  fmt::print("{}", json ? json_text(explanation) : explain::screen_text(explanation));
  return explanation.cause == explain::JobCause::unknown ? ExitStatus::untested : ExitStatus::fault;
}

ExitStatus link_news_command(const cli::Arguments& arguments) {
  std::string folder;
  cli::CommandLine line("rdma-probe link-news",
                        "Says what befell this node's links, for the plugin when a task fails.");
  line.required("FOLDER", folder, "The job's state");
  line.parse(arguments);
  fmt::print("{}", job::take_link_news(folder));
  return ExitStatus::healthy;
}

}  // namespace rdma_probe::commands
