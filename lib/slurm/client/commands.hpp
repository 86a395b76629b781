#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"

// Slurm's state is read and changed only through its own commands, and no shell reads their arguments.
namespace rdma_probe::slurm {

struct Call {
  std::string_view input;
  Deadline deadline{60s};
  std::optional<std::vector<std::string>> environment;  // by default ours, less the user's filters and formats
};

// Throws Error only if the command cannot start, or misses the deadline.
ProcessOutput run(std::vector<std::string> argv, const Call& call = {});
// The command's output. Throws Error with what it said if it fails.
std::string ask(std::vector<std::string> argv, const Call& call = {});

// Throws UsageError unless it is written as squeue does.
void check_job_id(std::string_view id);

using Row = std::vector<std::string>;
// The columns of a line that has `count` of them between bars. The last may hold bars itself.
Row columns_of(std::string_view line, std::size_t count);
// The lines of `program` with these options, one of which is a format with `column_count` columns between bars. A job
// that Slurm does not know gives no row.
std::vector<Row> squeue(std::vector<std::string> options, std::size_t column_count, const Call& call = {},
                        const std::string& program = "squeue");

}  // namespace rdma_probe::slurm
