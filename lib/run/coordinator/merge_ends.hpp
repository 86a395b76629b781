#pragma once

#include "model/outcome.hpp"
#include "model/policy.hpp"

namespace rdma_probe::coordinator {

constexpr Side other_side(Side side) { return side == Side::client ? Side::server : Side::client; }

// Which ends have a figure.
enum class Figures : std::uint8_t { clients, summed, each_way };

// One measurement's outcome from what its two ends reported. For `each_way` it has the client's figure.
Outcome merge_ends(Outcome client, Outcome server, Figures figures);
// Makes the server's own outcome that of the opposite measurement. Each takes the counters of its sender only, so that
// none is counted twice.
void split_duplex(Outcome& merged, Outcome& servers);
// With client and server exchanged.
Outcome seen_from_other_end(Outcome outcome);
// Whether other traffic may account for a dip during it.
bool may_have_been_held_back(const Outcome& outcome, const Policy& policy);

}  // namespace rdma_probe::coordinator
