#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/process.hpp"

namespace rdma_probe::plugin {

// srun's child that runs the probe. lib/coordinator/plugin_launcher.cpp lists the lines that the two exchange.
class CoordinatorProcess {
 public:
  // What the step's tasks need to know.
  struct Invitation {
    std::string port;
    std::string token;
    std::string on_fail;
    std::string fault_status;
  };

  explicit CoordinatorProcess(const std::vector<std::string>& arguments);

  // Absent if it refused its options or could not start; exit_status() then tells which.
  std::optional<Invitation> await_invitation();
  std::optional<int> exit_status() { return process_.wait(Deadline(5s)); }
  // A coordinator that has died is left for the tasks to find out about.
  void tell(const std::string& line);
  // Lets it finish its report. Gives the status that srun must end with, unless the command ran or it has died.
  std::optional<int> finish(int srun_status);

 private:
  CoordinatorProcess(const std::vector<std::string>& arguments, std::pair<Descriptor, Descriptor> ends);
  // Up to the end of the line, or with `to_end` until the coordinator has gone.
  std::string read(bool to_end, Deadline deadline);

  Descriptor socket_;
  Process process_;
};

}  // namespace rdma_probe::plugin
