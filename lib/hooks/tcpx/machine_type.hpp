#pragma once

#include "tcpx/settings.hpp"

namespace rdma_probe::tcpx {

inline constexpr std::size_t a3_gpu_count = 8;

// The profile for this node's machine type, or null where there is none. When the type cannot be found out, that is
// logged; on a node with an A3's eight H100s it throws Error instead. `remember` keeps the answer for this boot.
const Profile* profile_for_node(const HookSettings& settings, bool remember);
// The same without asking anyone: from the settings, this boot's remembered answer, or else the hardware, which cannot
// tell one A3 from another and gives the first profile.
const Profile* likely_profile_for_node(const HookSettings& settings);

}  // namespace rdma_probe::tcpx
