#pragma once

#include <cstdint>
#include <optional>

#include "base/files.hpp"
#include "model/nic.hpp"

namespace rdma_probe::node {

struct LinkState {
  bool up = false;                          // also where the kernel does not say
  std::optional<std::uint64_t> down_count;  // how often it has lost its link, where the kernel counts that
};

// Quick enough to ask ten times a second. A bond is up while all the members that it had at first are.
LinkState read_link_state(const Nic& nic, const Path& sysroot = "/");

}  // namespace rdma_probe::node
