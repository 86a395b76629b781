#include "tcpx/system_tools.hpp"

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace rdma_probe::tcpx {

std::string run_system_tool(std::vector<std::string> argv, std::string_view input, Deadline deadline) {
  const ProcessSpec spec{.argv = std::move(argv),
                         .environment = std::vector<std::string>{
                             "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}};
  ProcessOutput output = run_process(spec, input, deadline);
  if (output.status != 0) {
    throw Error("{} ended with status {}: {}", spec.argv.front(), output.status, trim(output.err).substr(0, 500));
  }
  return std::move(output.out);
}

}  // namespace rdma_probe::tcpx
