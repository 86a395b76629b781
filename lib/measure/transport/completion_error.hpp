#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "model/nic.hpp"

namespace rdma_probe::transport {

// What to check when a peer does not answer on this kind of fabric.
std::string_view silent_peer_advice(NicKind kind);
// A failed completion in words. `path` names both addresses and the MTU.
std::string explain_completion(ibv_wc_status status, std::uint32_t vendor_error, NicKind kind, std::string_view path);
// Whether the cause lies in this host's set-up, which says nothing about the fabric.
bool is_local_error(ibv_wc_status status);
// Whether an errno value from connecting speaks of the way to the peer. Any other is this host's own refusal.
bool means_no_path(int code);

}  // namespace rdma_probe::transport
