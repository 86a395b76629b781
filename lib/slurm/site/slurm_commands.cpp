#include "site/slurm_commands.hpp"

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::site {

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("rdma-probe: {}\n", printable(message)).c_str(), stderr);
}

SlurmJob own_job() {
  const std::string number = environment_value("SLURM_JOB_ID").value_or("");
  if (!parse_number<std::uint32_t>(number)) throw Error("it is not inside a batch job");
  const auto look_up = [&](const char* format, std::size_t column_count) {
    for (slurm::Row& row : slurm::squeue({"--jobs=" + number, format}, column_count)) {
      if (row[0] == number) return row;
    }
    throw Error("Slurm does not list job {}", number);
  };
  // Neither of squeue's two notations has all the fields.
  const std::vector<std::string> flags = look_up("--Format=JobID:|,BatchFlag:|,Requeue:|,RestartCnt:|", 5);
  const std::vector<std::string> job = look_up("--format=%A|%i|%P|%N|%x|%n", 6);
  const auto nodes = [](const std::string& list) { return list == "(null)" ? Nodes() : expand_hostlist(list); };
  return {job[1], flags[1] != "0", flags[2] != "0", parse_number<std::uint32_t>(flags[3]).value_or(0),
          job[2], nodes(job[3]),   nodes(job[4]),   nodes(job[5])};
}

}  // namespace rdma_probe::site
