#pragma once

#include <dlfcn.h>

#include "rank/messages.hpp"
#include "rank/old_glibc.hpp"

namespace rdma_probe::rank {

// Tells the agent why, and ends the rank.
[[noreturn, gnu::format(printf, 2, 3)]] void give_up(Status status, const char* format, ...);

template <class Function>
void find_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) give_up(Status::unprepared, "%s; the job needs a newer library", dlerror());
}

// Loads the library that the job's command would load, or the one that is named. `command` ends with a null pointer.
void* load_library(const char* named, bool for_amd, char** command);

[[noreturn]] void run_rank(const char* library, const char* interface, char** command);
// Returns when the agent has gone, and every rank with it.
void serve_agent(int socket);
[[noreturn]] void hold_task(const char* numbers, char** command);

}  // namespace rdma_probe::rank
