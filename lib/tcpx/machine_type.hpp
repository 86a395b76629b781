#pragma once

#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

// The profile for this node's machine type, or null where there is none. When the type cannot be found out, that is
// logged; on a node with an A3's eight H100s it throws Error instead. `remember` keeps the answer for this boot.
const Profile* profile_for_node(const HookSettings& settings, bool remember);

}  // namespace rdma_probe::tcpx
