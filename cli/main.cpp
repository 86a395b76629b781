#include "cli/commands.hpp"
#include "report/wording.hpp"

int main(int argc, char** argv) {
  using namespace rdma_probe;
  using namespace rdma_probe::commands;
  return cli::run_program("rdma-probe", argc, argv, [](const cli::Arguments& arguments) {
    const std::vector<cli::Command> commands{
        {"run", "Probe the fabric between nodes, through srun or ssh", run_command},
        {"coordinate", "", coordinate_command},
        {"coordinate-step", "", coordinate_step_command},
        {"agent", "", agent_command},
        {"devices", "List this node's RDMA ports", devices_command},
        {"counters", "Show port counters, or their rates", counters_command},
        {"affinity", "Show the NICs nearest to each GPU", affinity_command},
        {"check", "Check this node's ports without sending traffic", check_command},
        {"fabric", "Find cabling faults in a map of the fabric", fabric_command},
        {"report", "Show a saved report, or convert it to HTML, CSV or Prometheus metrics", report_command},
        {"judge", "Judge a saved report again, or under other thresholds, with no traffic", judge_command},
        {"compare", "Show what changed between two reports", compare_command},
        {"history", "List the NICs that fail repeatedly or decline, from many reports", history_command},
        {"match", "Match the NICs of Mooncake's cluster-topology.json for least latency", match_command},
        {"export", "Turn a report into settings for Mooncake, TENT, NCCL or UCX", export_command},
        {"patrol", "Scan the idle nodes; drain the bad ones and resume the mended ones", patrol_command},
        {"check-batch-job", "", check_batch_job_command},
        {"watch", "Name the NIC or rank that makes a running job slow or hung", watch_command},
        {"watch-node", "", watch_node_command},
        {"explain", "Say from a job's output why it died, and name the node or rank", explain_command},
        {"link-news", "", link_news_command},
        {"doctor", "Check this node's installation", doctor_command}};
    const std::string description =
        std::string("Measures an RDMA fabric and names the NIC at fault.\n") + report::findings_page_hint;
    return cli::dispatch("rdma-probe", description, commands, arguments);
  });
}
