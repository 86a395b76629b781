#include "srun_arguments.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plugin {
namespace {

SrunRequest request_of(std::string_view options) { return read_srun_options(split(options, " ")); }

bool unbinds_gpus(std::string_view options) {
  const std::vector<std::string> words = with_stand_in_command("srun", request_of(options));
  return std::count(words.begin(), words.end(), "--gpu-bind=none") > 0;
}

TEST_CASE("a shell goes only before a probed command that Slurm starts as written") {
  CHECK(takes_shell_gate(request_of("-N2 --rdma-probe")));
  CHECK(takes_shell_gate(request_of("--rdma-probe=off --rdma-pro=scan --container-image=x")));
  CHECK(takes_shell_gate(request_of("--job-name --bcast --rdma-probe")));
  for (const char* options : {"--rdma-qps=2", "--rdma-probe=OFF", "--rdma-probe --multi", "--bcast=/tmp/ --rdma-probe",
                              "--rdma-probe --container bundle", "--rdma-probe --het-group=0,1"})
    CHECK_FALSE(takes_shell_gate(request_of(options)));
}

TEST_CASE("a probe without a command gets all GPUs") {
  CHECK(unbinds_gpus("--rdma-probe -n8 --gpus-per-task=1"));
  CHECK_FALSE(unbinds_gpus("--rdma-probe --gpus-per-node=8"));
  CHECK(unbinds_gpus("--rdma-probe --gpus-per-task 1 --gpu-bind=closest"));
}

TEST_CASE("a step of our own is for tasks that are bound to their GPUs, and gets no more than it needs") {
  for (const char* options : {"--gpus-per-task 1", "--ntasks-per-gpu=2", "--gres=gpu:8 --gpu-bind=single:1",
                              "--tres-per-task=cpu=2,gres/gpu=1", "--tres-bind=gres/gpu:closest"})
    CHECK(binds_gpus_to_tasks(request_of(options)));
  for (const char* options : {"-G8", "--gpus-per-task=1 --gpu-bind=verbose,none", "--tres-per-task=cpu=2"})
    CHECK_FALSE(binds_gpus_to_tasks(request_of(options)));
  CHECK(options_for_own_step(request_of("-o out --gpus-per-task 1 --gpu-bind=closest --export=A=1 --pty -lO")) ==
        std::vector<std::string>{"--gpus-per-task", "1", "--export=A=1", "-O"});
}

}  // namespace
}  // namespace rdma_probe::plugin
