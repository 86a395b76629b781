#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "rank/steps.hpp"

// The start-up code of glibc 2.34 asks for a new version of this too. The first version runs no constructors for that
// code, and this program has none.
extern "C" {
using Main = int(int, char**, char**);
int first_libc_start_main(Main*, int, char**, void*, void*, void*, void*);
__asm__(".symver first_libc_start_main,__libc_start_main@" RDMA_PROBE_FIRST_GLIBC);

int __wrap___libc_start_main(Main* entry, int count, char** words, void* init, void* fini, void* loader, void* stack) {
  return first_libc_start_main(entry, count, words, init, fini, loader, stack);
}
}

int main(int count, char** words) {
  using namespace rdma_probe::rank;
  const auto is = [&](const char* flag, int least) { return count >= least && std::strcmp(words[1], flag) == 0; };
  prctl(PR_SET_NAME, program_name);
  if (is(rank_flag, 4)) run_rank(words[2], words[3], words + 4);
  if (is(hold_flag, 3)) hold_task(words[2], words + 3);
  if (is(start_flag, 2)) return serve_agent(STDIN_FILENO), 0;
  if (is("--version", 2)) return std::printf("%s %s\n", program_name, RDMA_PROBE_VERSION) > 0 ? 0 : 3;
  std::fputs("rdma-probe-rank runs the ranks of `srun --rdma-probe=nccl`, and only the probe starts it\n", stderr);
  return 2;
}
