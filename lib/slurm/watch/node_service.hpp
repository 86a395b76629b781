#pragma once

#include <string>

namespace rdma_probe::watch {

// The task on each node: an agent that also obeys the watch's orders. `devices` is the value of --dev.
[[noreturn]] void serve_watch(const std::string& devices);

}  // namespace rdma_probe::watch
