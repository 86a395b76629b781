#pragma once

#include <optional>
#include <string>
#include <vector>

#include "options.hpp"

namespace rdma_probe::nodeconf {

// --hostname, or this machine's, without the domain.
std::string node_name(const NodeconfRequest& request, std::vector<std::string>& notes);
// Never a loopback, link-local or unspecified address. Absent, with a note, where the resolver has no other.
std::optional<std::string> node_address(const NodeconfRequest& request, const node::NodeModel& model,
                                        std::vector<std::string>& notes);

}  // namespace rdma_probe::nodeconf
