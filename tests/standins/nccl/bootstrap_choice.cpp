// Prints the bootstrap interface that the probe expects, and then has the library that is named log its own.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#include "node/nccl_network.hpp"
#include "rank/nccl.hpp"

int main(int count, char** words) {
  using namespace rdma_probe;
  const Bootstrap chosen = node::choose_bootstrap(node::NcclSettings::of_this_process());
  std::printf("expected %s %s\n", chosen.interface.value_or("none").c_str(), chosen.address.c_str());
  void* library = count > 1 ? dlopen(words[1], RTLD_LAZY) : nullptr;
  if (library == nullptr) return std::puts(dlerror()), 1;
  rank::UniqueId id;
  reinterpret_cast<decltype(rank::Nccl::ncclGetUniqueId)>(dlsym(library, "ncclGetUniqueId"))(&id);
  std::fflush(nullptr);
  _exit(0);
}
