#pragma once

#include <vector>

#include "model/nic.hpp"

// A multi-plane card spreads its rate over several separate networks, and shows more ports than carry traffic.
namespace rdma_probe::node {

// On InfiniBand, such a card has a second device whose ports only manage the planes. Sets `management_only` for those.
void mark_plane_managers(std::vector<Nic>& nics);
// On Ethernet, it has one device with a port for each plane among others that stay disabled. The ports come with
// `unused` set if they are disabled, and keep it unless something says that they should work.
void confirm_unused_ports(std::vector<Nic>& nics);
// Whether the same port of another card of its model and layout is active.
bool has_active_counterpart(const Nic& nic, const std::vector<Nic>& nics);

}  // namespace rdma_probe::node
