#pragma once

#include "command_line/command_line.hpp"
#include "command_line/program.hpp"

namespace rdma_probe::commands {

ExitStatus run_command(const cli::Arguments& arguments);
ExitStatus coordinate_command(const cli::Arguments& arguments);
ExitStatus coordinate_step_command(const cli::Arguments& arguments);
ExitStatus agent_command(const cli::Arguments& arguments);
ExitStatus devices_command(const cli::Arguments& arguments);
ExitStatus counters_command(const cli::Arguments& arguments);
ExitStatus affinity_command(const cli::Arguments& arguments);
ExitStatus check_command(const cli::Arguments& arguments);
ExitStatus fabric_command(const cli::Arguments& arguments);
ExitStatus report_command(const cli::Arguments& arguments);
ExitStatus judge_command(const cli::Arguments& arguments);
ExitStatus compare_command(const cli::Arguments& arguments);
ExitStatus history_command(const cli::Arguments& arguments);
ExitStatus match_command(const cli::Arguments& arguments);
ExitStatus export_command(const cli::Arguments& arguments);
ExitStatus patrol_command(const cli::Arguments& arguments);
ExitStatus check_batch_job_command(const cli::Arguments& arguments);
ExitStatus watch_command(const cli::Arguments& arguments);
ExitStatus watch_node_command(const cli::Arguments& arguments);
ExitStatus explain_command(const cli::Arguments& arguments);
ExitStatus link_news_command(const cli::Arguments& arguments);
ExitStatus doctor_command(const cli::Arguments& arguments);

}  // namespace rdma_probe::commands
